command_sources += files(
  'cli.c',
  'shell_word.c',
  'streams.c',
  'table.c',
)
