command_sources += files(
  'lock_holders.c',
  'pages.c',
  'proc.c',
  'regions.c',
)
