core_sources += files(
  'bucket.c',
  'count.c',
  'create.c',
  'fast_path.c',
  'meter.c',
  'peak.c',
  'remote_free.c',
  'thread.c',
  'thread_record.c',
  'watermark.c',
)
