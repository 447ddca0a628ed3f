command_sources += files(
  'command.c',
  'inner_entries.c',
  'load.c',
  'patch.c',
  'safe_stop.c',
  'trampoline.c',
)

command_libraries += declare_dependency(
  link_whole: static_library(
    'attach_stub',
    'stub.c',
    include_directories: includes,
    c_args: bare_flags,
    override_options: ['b_sanitize=none'],
  ),
)
