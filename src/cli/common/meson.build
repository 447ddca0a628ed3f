command_sources += files(
  'cli.c',
  'flag_number.c',
  'shell_word.c',
  'streams.c',
  'table.c',
)
