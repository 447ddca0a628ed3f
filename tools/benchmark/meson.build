add_languages('cpp', native: false)
threads = dependency('threads')

modules = []
foreach number : ['0', '1', '2', '3']
  modules += shared_library(
    'module' + number,
    'module.c',
    c_args: ['-fno-builtin', '-DMODULE_ALLOC=module_alloc_' + number],
  )
endforeach

executable('churn', 'churn.c', c_args: '-fno-builtin', link_with: modules, dependencies: threads)
executable('churn-new', 'new.cc', cpp_args: '-fno-builtin')
executable('life', 'life.c', c_args: '-fno-builtin', dependencies: threads)
executable('hold', 'hold.c', c_args: '-fno-builtin', dependencies: threads)
shared_library('floor', 'floor.c', c_args: ['-fno-builtin', '-fno-plt'])
executable('shapes', 'shapes.c', c_args: '-fno-builtin', dependencies: threads)
executable(
  'corners',
  'corners.c',
  c_args: '-fno-builtin',
  dependencies: threads,
  include_directories: includes,
)
executable('stall', 'stall.c', c_args: '-fno-builtin')
executable('workers', 'workers.c', c_args: '-fno-builtin')
executable('holders', 'holders.cc')
