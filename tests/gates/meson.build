add_languages('cpp', native: false)
gates_threads = dependency('threads')
shared_module('gates_plugin', 'plugin.c')
executable(
  'cases',
  'cases.c',
  'cases_clean.c',
  'cases_life.c',
  'cases_stacks.c',
  dependencies: gates_threads,
  build_rpath: '$ORIGIN',
)
executable('cxx_cases', 'cxx_cases.cc', dependencies: gates_threads)
executable(
  'cxx_cases_static_runtime',
  'cxx_cases.cc',
  dependencies: gates_threads,
  link_args: '-static-libstdc++',
)
