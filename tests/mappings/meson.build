foreach name : ['corners', 'mapper', 'shuffle', 'split_heap']
  executable(
    name,
    name + '.c',
    c_args: ['-Wno-unused-parameter', '-fno-builtin', '-fno-optimize-sibling-calls'],
    dependencies: dependency('threads'),
    override_options: 'b_sanitize=none',
  )
endforeach

executable(
  'extent_hook',
  'extent_hook.c',
  c_args: ['-Wno-unused-parameter', '-fno-builtin'],
  dependencies: cc.find_library('jemalloc'),
  override_options: 'b_sanitize=none',
)
shared_module('count_mallinfo', 'count_mallinfo.c', name_prefix: '', override_options: 'b_sanitize=none')

# It is the command with another main function.
probed_sources = []
foreach source : command_sources
  if not '@0@'.format(source).endswith('cli/main.c')
    probed_sources += source
  endif
endforeach
executable(
  'probe',
  'probe.c',
  objects: heapledger_command.extract_objects(probed_sources),
  dependencies: [core, command_libraries, cc.find_library('m')],
)
