library_sources += files(
  'account.c',
  'alloc.c',
  'enter.c',
  'event.c',
  'forking.c',
  'light.c',
  'mappings.c',
  'plugins.c',
  'pool_name.c',
  'slow_path.c',
  'startup.c',
  'unloading.c',
)
