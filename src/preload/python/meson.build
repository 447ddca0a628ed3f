library_sources += files(
  'interpreter.c',
  'layouts.c',
  'lines.c',
  'reader.c',
)
