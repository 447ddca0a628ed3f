command_sources += files(
  'child.c',
  'collector.c',
  'command.c',
  'inbox.c',
  'outcome.c',
  'preload.c',
  'program.c',
)
