add_languages('cpp', native: false)

foreach name : ['heap', 'storm']
  executable(
    name,
    name + '.c',
    c_args: '-fno-builtin',
    include_directories: includes,
    dependencies: dependency('threads'),
  )
endforeach

executable(
  'leaks',
  'leaks.cc',
  cpp_args: ['-fno-builtin', '-fno-optimize-sibling-calls'],
  override_options: ['cpp_std=c++17'],
)

shared_library('lean', 'lean.c', c_args: '-fno-builtin')
shared_library('inexact', 'inexact.c', c_args: '-fno-builtin')
