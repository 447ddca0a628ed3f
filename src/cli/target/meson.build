command_sources += files(
  'choose.c',
  'complete.c',
  'dump.c',
  'dump_stacks.c',
  'dump_tables.c',
  'kept_scan.c',
  'ledger_file.c',
  'locate.c',
  'target.c',
)
