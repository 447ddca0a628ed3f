library_sources += files(
  'arch.c',
  'loader.c',
  'seccomp.c',
  'stderr.c',
)
