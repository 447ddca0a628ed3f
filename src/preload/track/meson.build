library_sources += files(
  'account.c',
  'alloc.c',
  'enter.c',
  'event.c',
  'fork_copy.c',
  'mappings.c',
  'plugins.c',
  'pool_name.c',
  'slow_path.c',
  'startup.c',
)
