core_sources += files(
  'history.c',
  'ranges.c',
  'sample_weight.c',
  'stacks.c',
)
