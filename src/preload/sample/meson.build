library_sources += files(
  'call_stack.c',
  'frames.c',
  'header_stack.c',
  'period.c',
  'python_frames.c',
  'sampler.c',
  'samples.c',
)
