command_sources += files(
  'claims.c',
  'pages.c',
  'regions.c',
  'resident.c',
)
