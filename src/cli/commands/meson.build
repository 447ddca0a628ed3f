command_sources += files(
  'changes.c',
  'diff.c',
  'list.c',
  'record.c',
  'report.c',
  'reset.c',
)
