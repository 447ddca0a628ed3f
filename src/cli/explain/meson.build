command_sources += files(
  'command.c',
  'doubling.c',
  'explanation.c',
  'growth.c',
  'holders.c',
  'json.c',
  'life.c',
  'resident.c',
  'spike.c',
  'text.c',
  'threads.c',
)
