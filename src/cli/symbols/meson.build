command_sources += files(
  'binary.c',
  'debug_info.c',
  'demangle.c',
  'module_cache.c',
  'module_file.c',
  'name_flags.c',
  'namer.c',
  'perf_map.c',
  'second_mapping.c',
  'source_frame.c',
  'stack_names.c',
)
