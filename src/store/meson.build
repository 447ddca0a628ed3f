core_sources += files(
  'directory.c',
  'file_system.c',
  'lock_file.c',
  'store.c',
  'sweep.c',
)
