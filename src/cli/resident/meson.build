command_sources += files(
  'claims.c',
  'pages.c',
  'pss.c',
  'regions.c',
  'resident.c',
)
