executable('host', 'host.c', c_args: '-fno-builtin', dependencies: dependency('threads'))
executable(
  'copier',
  'copier.c',
  trace_sources,
  '../../src/cli/common/cli.c',
  '../../src/cli/os/pages.c',
  '../../src/cli/os/proc.c',
  '../../src/cli/os/regions.c',
  dependencies: [core, dependency('threads')],
)
