command_sources += files(
  'diff.c',
  'diff_lines.c',
  'list.c',
  'record.c',
  'report.c',
  'reset.c',
)
