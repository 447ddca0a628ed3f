command_sources += files(
  'cli.c',
  'flag_number.c',
  'shell_word.c',
  'stack_list.c',
  'streams.c',
  'table.c',
)
