executable('host', 'host.c', c_args: '-fno-builtin', dependencies: dependency('threads'))
executable('blocked', 'blocked.c', dependencies: dependency('threads'))
executable(
  'copier',
  'copier.c',
  trace_sources,
  '../../src/cli/common/cli.c',
  '../../src/cli/os/pages.c',
  '../../src/cli/os/proc.c',
  '../../src/cli/os/regions.c',
  dependencies: [core, finish_call, dependency('threads')],
)

server_flags = {'server': ['-Wl,-z,now'], 'server-lazy': ['-Wl,-z,lazy', '-no-pie']}
foreach name, flags : server_flags
  executable(
    name,
    'server.cc',
    cpp_args: ['-fno-builtin'] + (name == 'server' ? ['-fno-plt'] : ['-fno-pie']),
    link_args: flags,
    dependencies: dependency('threads'),
  )
endforeach
executable(
  'server-own',
  'server.cc',
  cpp_args: ['-fno-builtin', '-DHAS_OWN_FUNCTIONS']
  + meson.get_compiler('cpp').get_supported_arguments('-Wno-sized-deallocation'),
  dependencies: dependency('threads'),
)
shared_module('plugin', 'plugin.c', c_args: '-fno-builtin', link_args: '-Wl,-z,now')

entries = shared_library('entries', 'entries.S')
executable('prologues', 'prologues.c', link_with: entries, dependencies: dependency('threads'))
foreach name : ['loop', 'far', 'short']
  shared_module(name, 'entries.S', c_args: '-D' + name.to_upper())
endforeach
foreach name : ['wraps_free', 'wraps_exit', 'wraps_malloc', 'clears_blocks', 'own_daemon']
  shared_module(name, 'shims.c', c_args: ['-fno-builtin', '-D' + name.to_upper()])
endforeach
