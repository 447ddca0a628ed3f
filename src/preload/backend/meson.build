library_sources += files(
  'cxx_symbols.c',
  'header.c',
  'layout.c',
  'mallctl.c',
  'native_api.c',
  'patch_symbols.c',
  'resolve.c',
  'table.c',
)
