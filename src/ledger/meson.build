core_sources += files(
  'index.c',
  'note.c',
  'records.c',
  'registry.c',
  'request.c',
  'shadow.c',
  'view.c',
)
