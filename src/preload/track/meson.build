library_sources += files(
  'account.c',
  'alloc.c',
  'event.c',
  'pool_name.c',
  'slow_path.c',
)
