scan_threads = dependency('threads')
# Lazy binding would save the vector registers, with stale pointers, on the stack.
executable('graph', 'graph.c', c_args: '-fno-builtin', link_args: '-Wl,-z,now', dependencies: scan_threads)
executable('churn', 'churn.c', c_args: '-fno-builtin', dependencies: scan_threads)
executable('containers', 'containers.cc', dependencies: scan_threads)
executable('strings', 'strings.cc', cpp_args: '-fno-builtin')
executable('three_leaks', 'three_leaks.cc', '../trend/clock.c', dependencies: scan_threads)
executable('mid_realloc', 'mid_realloc.c', c_args: '-fno-builtin')
