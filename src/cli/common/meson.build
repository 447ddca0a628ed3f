command_sources += files(
  'cli.c',
  'flag_number.c',
  'print.c',
  'proc.c',
  'shell_word.c',
  'stack_list.c',
  'streams.c',
)
