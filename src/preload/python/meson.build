library_sources += files(
  'free_lists.c',
  'interpreter.c',
  'layouts.c',
  'lines.c',
  'reader.c',
)
