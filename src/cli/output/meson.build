command_sources += files(
  'explanation.c',
  'print.c',
  'process_lines.c',
  'scan_text.c',
  'tree_summary.c',
)
