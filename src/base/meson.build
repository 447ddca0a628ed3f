core_sources += files(
  'append.c',
  'arena.c',
  'escape.c',
  'human.c',
  'lock.c',
  'options.c',
  'os.c',
  'sort.c',
  'writer.c',
)
