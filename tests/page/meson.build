executable('holders', 'holders.c', c_args: '-fno-builtin', dependencies: dependency('threads'))
executable(
  'grower',
  'grower.c',
  c_args: ['-fno-builtin', '-g'],
  dependencies: dependency('threads'),
)
