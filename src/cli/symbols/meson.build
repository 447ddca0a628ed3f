command_sources += files(
  'debug_info.c',
)
