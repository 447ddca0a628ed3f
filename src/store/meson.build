core_sources += files(
  'directory.c',
  'store.c',
)
