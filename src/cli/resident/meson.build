command_sources += files(
  'claims.c',
  'pss.c',
  'resident.c',
)
