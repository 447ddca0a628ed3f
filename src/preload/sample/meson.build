library_sources += files(
  'call_stack.c',
  'frames.c',
  'period.c',
  'sampler.c',
  'samples.c',
)
