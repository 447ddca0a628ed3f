executable('server', 'server.c', 'clock.c', dependencies: dependency('threads'))
executable('cases', 'cases.c', 'clock.c', dependencies: dependency('threads'))

synthetic = declare_dependency(
  sources: ['synthetic.c', files('../../src/cli/common/cli.c'), trend_sources],
  dependencies: [core, testing, cc.find_library('m')],
)
executable('alarms', 'alarms.c', dependencies: synthetic)
foreach name : ['rule', 'cgroup_files']
  test(name, executable(name, name + '.c', dependencies: synthetic), suite: 'unit', timeout: 600)
endforeach
