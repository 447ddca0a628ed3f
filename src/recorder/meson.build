core_sources += files(
  'gauge.c',
  'history.c',
  'inheritance.c',
  'range_index.c',
  'ranges.c',
  'sample_weight.c',
  'stack_index.c',
  'stack_table.c',
  'stacks.c',
)
