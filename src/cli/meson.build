command_libraries = []
missing_libraries = []
foreach name : ['sqlite3', 'ncursesw', 'jansson', 'libmicrohttpd', 'libdw', 'libelf', 'zlib']
  found = dependency(name, required: get_option('tests'))
  command_libraries += found
  if not found.found()
    missing_libraries += name
  endif
endforeach
if missing_libraries.length() > 0
  summary('heapledger command', 'left out, for want of ' + ', '.join(missing_libraries))
  subdir_done()
endif

command_sources = files(
  'cli.c',
  'diff.c',
  'flag_number.c',
  'list.c',
  'main.c',
  'metrics.c',
  'print.c',
  'proc.c',
  'profile.c',
  'record.c',
  'report.c',
  'reset.c',
  'run.c',
  'run/child.c',
  'run/collector.c',
  'run/inbox.c',
  'run/outcome.c',
  'run/preload.c',
  'run/program.c',
  'sql.c',
  'streams.c',
  'target.c',
  'target/dump.c',
  'target/dump_tables.c',
  'target/ledger_file.c',
  'target/locate.c',
  'top.c',
)

subdir('metrics')
subdir('page')
subdir('profile')
subdir('sql')
subdir('top')

heapledger_command = executable(
  'heapledger',
  command_sources,
  c_args: [
    '-DINSTALL_BINDIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
    '-DINSTALL_LIBDIR="@0@"'.format(get_option('prefix') / get_option('libdir')),
  ],
  dependencies: [core, command_libraries, cc.find_library('m')],
  install: true,
)
