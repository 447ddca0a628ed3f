library_sources += files(
  'account.c',
  'alloc.c',
  'call_stack.c',
  'enter.c',
  'event.c',
  'frames.c',
  'plugins.c',
  'pool_name.c',
  'sampler.c',
  'slow_path.c',
  'startup.c',
)
