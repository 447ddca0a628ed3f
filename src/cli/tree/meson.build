command_sources += files(
  'census.c',
  'from_dump.c',
  'lineage.c',
  'membership.c',
  'merge.c',
  'merge_stacks.c',
  'pss.c',
  'shares.c',
  'tree.c',
)
