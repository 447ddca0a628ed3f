command_libraries = []
missing_libraries = []
foreach name : [
  'sqlite3',
  'ncursesw',
  'jansson',
  'libmicrohttpd',
  'libdw',
  'libelf',
  'libdeflate',
  'libzstd',
] + (host_machine.cpu_family() == 'x86_64' ? ['capstone'] : [])
  found = dependency(name, required: get_option('tests'), include_type: 'system')
  command_libraries += found
  if not found.found()
    missing_libraries += name
  endif
endforeach
# It demangles C++ and Rust. It has no pkg-config file, and is always linked statically.
iberty = cc.find_library(
  'iberty',
  has_headers: ['libiberty/hashtab.h'],
  required: get_option('tests'),
)
command_libraries += iberty
if not iberty.found()
  missing_libraries += 'libiberty'
endif
if missing_libraries.length() > 0
  summary('heapledger command', 'left out, for want of ' + ', '.join(missing_libraries))
  subdir_done()
endif

command_sources = files('main.c')
subdir('common')
subdir('os')
subdir('symbols')
subdir('trend')
subdir('target')
subdir('resident')
subdir('trace')
subdir('scan')
subdir('tree')
subdir('analysis')
subdir('output')
subdir('profile')
subdir('page')
subdir('metrics')
subdir('run')
subdir('sql')
subdir('top')
subdir('attach')
subdir('commands')

heapledger_command = executable(
  'heapledger',
  command_sources,
  c_args: [
    '-DINSTALL_BINDIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
    '-DINSTALL_LIBDIR="@0@"'.format(get_option('prefix') / get_option('libdir')),
  ],
  dependencies: [core, command_libraries, cc.find_library('m'), dependency('threads')],
  install: true,
)
