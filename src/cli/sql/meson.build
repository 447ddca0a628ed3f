command_sources += files(
  'command.c',
  'database.c',
  'result.c',
  'sources.c',
)
