executable(
  'family',
  'family.c',
  c_args: ['-fno-builtin', '-fno-optimize-sibling-calls', '-fno-inline'],
  include_directories: includes,
  dependencies: dependency('threads'),
)
