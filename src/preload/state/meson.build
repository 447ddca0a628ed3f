library_sources += files(
  'bucket_cache.c',
  'config.c',
  'process.c',
  'side_stack.c',
  'tag.c',
  'tls.c',
)
