command_sources += files(
  'child.c',
  'collector.c',
  'command.c',
  'explain_ending.c',
  'inbox.c',
  'outcome.c',
  'preload.c',
  'program.c',
  'survivors.c',
)
