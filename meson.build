project(
  'heapledger',
  'c',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>= 1.0.1',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DHEAPLEDGER_VERSION="@0@"'.format(meson.project_version()),
  # The reader adds up figures from files that may be damaged.
  '-fwrapv',
  # sqrt is then one instruction, so the library needs no libm.
  '-fno-math-errno',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wformat=2',
  '-Wundef',
  '-Wvla',
  language: 'c',
)

subdir('src')
subdir('src/cli')
subdir('tools/demo')
if get_option('benchmarks')
  subdir('tools/benchmark')
endif
subdir('docs/man')
if get_option('tests')
  subdir('tests')
endif

# No Libs: the header finds the library at run time, and does nothing without it.
import('pkgconfig').generate(
  name: 'heapledger',
  description: 'Name the pools, events and accounts in which heapledger counts heap memory',
  variables: {'preload': '${libdir}/libheapledger.so'},
)

if is_variable('heapledger_command')
  install_data(
    'tools/completion.bash',
    rename: 'heapledger',
    install_dir: get_option('datadir') / 'bash-completion/completions',
  )
endif
