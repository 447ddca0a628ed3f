command_sources += files(
  'diff.c',
  'list.c',
  'record.c',
  'report.c',
  'reset.c',
)
