includes = include_directories('.', '../include')

# Everything that both the library and the command use. It needs libc alone.
core_sources = []
foreach folder : ['base', 'ledger', 'count', 'recorder', 'store', 'report']
  subdir(folder)
endforeach

core = declare_dependency(
  include_directories: includes,
  link_with: static_library(
    'core',
    core_sources,
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
)

# For code that is copied into another process: the compiler must add no call and no data to it.
bare_flags = ['-fno-stack-protector', '-fno-lto', '-fno-profile-arcs']
finish_call = declare_dependency(
  link_whole: static_library(
    'finish_call',
    'base/finish_call.c',
    include_directories: includes,
    c_args: bare_flags + ['-mgeneral-regs-only'],
    override_options: ['optimization=s', 'b_sanitize=none'],
    pic: true,
  ),
)

library_sources = []
foreach folder : ['sys', 'unwind', 'python', 'state', 'backend', 'dump', 'sample', 'track', 'hooks']
  subdir('preload' / folder)
endforeach

heapledger_library = shared_library(
  'heapledger',
  library_sources,
  dependencies: [core, finish_call],
  gnu_symbol_visibility: 'hidden',
  # Without -fno-builtin, the compiler may turn a hook into a call of itself.
  c_args: ['-fno-builtin', '-fno-plt', '-fexceptions'],
  # Binding lazily would run the loader inside malloc and signal handlers.
  link_args: [
    '-Wl,-z,now',
    '-Wl,-z,nodelete',
    '-Wl,--sort-section=name',
    '-Wl,-Bsymbolic-functions',
    '-Wl,--version-script=' + meson.current_source_dir() / 'preload/hooks/versions.map',
  ],
  link_depends: 'preload/hooks/versions.map',
  # The hot path and the jumps that keep the caller's address need an optimising build.
  override_options: ['optimization=2', 'b_sanitize=none'],
  install: true,
)

install_headers('../include/heapledger.h')
