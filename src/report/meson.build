core_sources += files(
  'allocator_tables.c',
  'figures.c',
  'json.c',
  'notes.c',
  'paragraph.c',
  'ranking.c',
  'reset.c',
  'snapshot.c',
  'tables.c',
  'take.c',
  'tally.c',
  'text.c',
)
