library_sources += files(
  'header.c',
  'patch_symbols.c',
  'resolve.c',
)
