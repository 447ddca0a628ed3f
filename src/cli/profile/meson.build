command_sources += files(
  'binary.c',
  'file.c',
  'folded.c',
  'heap.c',
  'named.c',
  'place.c',
  'pprof.c',
  'process.c',
  'ranking.c',
  'symbols.c',
)
