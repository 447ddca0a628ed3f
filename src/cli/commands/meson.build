command_sources += files(
  'changes.c',
  'diff.c',
  'explain.c',
  'leaks.c',
  'list.c',
  'record.c',
  'report.c',
  'reset.c',
)
