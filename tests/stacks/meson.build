stacks_base = declare_dependency(
  compile_args: ['-Wno-unused-parameter', '-fno-builtin'],
  dependencies: [core, dependency('threads')],
)
stacks_options = ['optimization=2', 'b_sanitize=none']

# The unwinder alone.
unwinder_sources = []
foreach name : [
  'hooks/dlclose',
  'sys/arch',
  'sys/image',
  'sys/loader',
  'unwind/cfi',
  'unwind/eh_frame',
  'unwind/last_stack',
  'unwind/rule_cache',
  'unwind/stack_memory',
  'unwind/walk',
]
  unwinder_sources += files('../../src/preload' / name + '.c')
endforeach
unwinder = declare_dependency(
  link_with: static_library(
    'unwinder',
    unwinder_sources,
    include_directories: includes,
    c_args: '-fno-plt',
    gnu_symbol_visibility: 'hidden',
    override_options: stacks_options,
  ),
  dependencies: stacks_base,
)
comparing = declare_dependency(
  sources: 'compare.c',
  dependencies: [unwinder, dependency('libunwind')],
)

shared_module(
  'shim',
  'shim.c',
  dependencies: comparing,
  gnu_symbol_visibility: 'hidden',
  name_prefix: '',
  override_options: stacks_options,
)
executable(
  'shapes',
  'shapes.c',
  dependencies: comparing,
  link_args: '-Wl,-z,lazy',
  override_options: stacks_options,
)
executable(
  'garbage',
  'garbage.c',
  dependencies: unwinder,
  link_args: '-Wl,-z,now',
  override_options: stacks_options,
)
foreach name, frame_bytes : {'small_plugin': 256, 'large_plugin': 512}
  shared_module(
    name,
    'plugin.c',
    c_args: ['-DFRAME_BYTES=@0@'.format(frame_bytes), '-fomit-frame-pointer'],
    name_prefix: '',
    override_options: stacks_options,
  )
endforeach

foreach name : ['callers', 'crowds', 'heaps']
  executable(name, name + '.c', dependencies: stacks_base, override_options: stacks_options)
endforeach

recorder = declare_dependency(
  sources: ['recorder.c', '../unit/bare.c', '../unit/preempt.c'],
  dependencies: [core, testing, cc.find_library('m')],
)
foreach name : ['damage', 'estimates', 'history', 'races']
  program = executable(name, name + '.c', dependencies: recorder)
  test('recorder_' + name, program, suite: 'unit', timeout: 600)
endforeach
