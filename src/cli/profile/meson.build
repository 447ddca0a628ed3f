command_sources += files(
  'binary.c',
  'command.c',
  'file.c',
  'folded.c',
  'jemalloc_format.c',
  'named.c',
  'place.c',
  'pprof.c',
  'process.c',
  'ranking.c',
)
