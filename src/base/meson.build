core_sources += files(
  'append.c',
  'arena.c',
  'escape.c',
  'human.c',
  'lock.c',
  'memory_cgroup.c',
  'options.c',
  'os.c',
  'signal_deferral.c',
  'sort.c',
  'writer.c',
)
