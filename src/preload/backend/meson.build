library_sources += files(
  'cxx_symbols.c',
  'header.c',
  'layout.c',
  'mallctl.c',
  'own_names.c',
  'patch_symbols.c',
  'resolve.c',
  'table.c',
)
