library_sources += files(
  'cfi.c',
  'eh_frame.c',
  'last_stack.c',
  'rule_cache.c',
  'stack_memory.c',
  'walk.c',
)
