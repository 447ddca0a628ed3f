command_sources += files(
  'command.c',
  'folded.c',
  'jemalloc_format.c',
  'jemalloc_source.c',
  'mapped_file.c',
  'place.c',
  'pprof.c',
  'process.c',
  'profile.c',
  'ranking.c',
  'source.c',
)
