trace_sources = files(
  'copy.c',
  'filters.c',
  'fork.c',
  'registers.c',
  'remote.c',
  'resume.c',
  'tracee.c',
  'tracer.c',
)
command_sources += trace_sources
command_libraries += finish_call
