library_sources += files(
  'call_stack.c',
  'frames.c',
  'inherit.c',
  'sampler.c',
)
