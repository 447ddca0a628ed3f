# Each runs under the real library: over glibc and jemalloc, at these precisions.
foreach name, precisions : {
  'dimensions': ['64K'],
  'endurance': ['64K'],
  'interruptions': ['64K'],
  'model': ['0', '1K', '64K', 'peak'],
  'requests': ['64K'],
  'scenarios': ['0'],
}
  program = executable(
    name,
    name + '.c',
    'crew.c',
    dependencies: [core, testing],
    c_args: '-fno-builtin',
  )
  foreach precision : precisions
    foreach allocator, preload : {'glibc': '', 'jemalloc': ' libjemalloc.so.2'}
      if name == 'requests' and allocator != 'glibc'
        continue
      endif
      test(
        '@0@ (@1@, precision @2@)'.format(name, allocator, precision),
        program,
        env: {
          'LD_PRELOAD': heapledger_library.full_path() + preload,
          'HEAPLEDGER_DIR': meson.current_build_dir() / 'ledgers',
          'HEAPLEDGER_OUTPUT': '/dev/null',
          'HEAPLEDGER_PRECISION': precision,
          # Or a handler's malloc could trim the thread's cache under the call that it cut into.
          'MALLOC_CONF': name == 'interruptions' ? 'tcache_gc_incr_bytes:1000000000000' : '',
        },
        depends: heapledger_library,
        suite: name == 'endurance' ? 'endurance' : 'preload',
        timeout: 900,
      )
    endforeach
  endforeach
endforeach

# Only so that the compilers and the linter see it.
executable('api', 'api.c', include_directories: includes)
