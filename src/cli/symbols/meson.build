command_sources += files(
  'binary.c',
  'call_target.c',
  'debug_info.c',
  'demangle.c',
  'frame_names.c',
  'module_cache.c',
  'module_file.c',
  'name_flags.c',
  'perf_map.c',
  'stack_names.c',
  'unpack.c',
  'variables.c',
)
