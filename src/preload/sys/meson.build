library_sources += files(
  'arch.c',
  'loader.c',
  'seccomp.c',
  'sigmask.c',
  'stderr.c',
)
