command_sources += files(
  'cli.c',
  'flag_number.c',
  'print.c',
  'proc.c',
  'shell_word.c',
  'streams.c',
)
