command_sources += files('command.c', 'load.c', 'safe_stop.c')

# It is copied into another process, so the compiler must add no call and no data to it.
command_libraries += declare_dependency(
  link_whole: static_library(
    'attach_stub',
    'stub.c',
    include_directories: includes,
    c_args: ['-fno-stack-protector', '-fno-lto', '-fno-profile-arcs'],
    override_options: ['b_sanitize=none'],
  ),
)
