core_sources += files(
  'bucket.c',
  'count.c',
  'create.c',
  'history.c',
  'meter.c',
  'ranges.c',
  'remote_free.c',
  'sample_weight.c',
  'stacks.c',
  'thread.c',
  'watermark.c',
)
