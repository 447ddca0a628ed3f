library_sources += files(
  'api.c',
  'dlclose.c',
  'exit_fork.c',
  'libc_aliases.c',
  'malloc.c',
  'mallocx.c',
  'mmap.c',
  'new.c',
  'prctl.c',
  'pthread.c',
  'setuid.c',
  'signal.c',
)
