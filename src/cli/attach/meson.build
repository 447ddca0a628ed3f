command_sources += files('command.c', 'copies.c', 'load.c', 'safe_stop.c')

command_libraries += declare_dependency(
  link_whole: static_library(
    'attach_stub',
    'stub.c',
    include_directories: includes,
    c_args: bare_flags,
    override_options: ['b_sanitize=none'],
  ),
)
