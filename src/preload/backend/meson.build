library_sources += files(
  'cxx_symbols.c',
  'header.c',
  'mallctl.c',
  'patch_symbols.c',
  'resolve.c',
  'table.c',
)
