library_sources += files(
  'arch.c',
  'demangle.c',
  'detours.c',
  'elf_symbols.c',
  'image.c',
  'loader.c',
  'redirect.c',
  'seccomp.c',
  'sigmask.c',
  'stderr.c',
)
