add_languages('cpp', native: false)

# Every call of the allocator must be made, and must return into the module that makes it.
faithful = declare_dependency(
  compile_args: ['-fno-builtin', '-fno-optimize-sibling-calls'],
  dependencies: dependency('threads'),
  include_directories: includes,
)
host = declare_dependency(
  link_whole: static_library(
    'host',
    'host.c',
    dependencies: faithful,
    override_options: 'b_sanitize=none',
  ),
  dependencies: faithful,
)
# The hosts are about the real allocators, which a sanitizer would replace.
host_options = ['b_sanitize=none', 'cpp_std=gnu++17']

foreach source : [
  'allocx.c',
  'children.c',
  'contract.c',
  'daemons.c',
  'life.c',
  'limits.c',
  'load.c',
  'modules.c',
  'operators.cc',
  'own_malloc.c',
  'own_new.cc',
  'pointers.c',
  'random_calls.c',
  'resizing.c',
  'sandbox.c',
  'signals.c',
  'threads.c',
  'unwinding.c',
]
  executable(
    source.split('.')[0],
    source,
    cpp_args: '-fsized-deallocation',
    dependencies: [host, cc.find_library('m')],
    # Lazy binding would take more of the smallest stacks than the library does.
    link_args: source in ['children.c', 'unwinding.c'] ? ['-Wl,-z,now'] : [],
    override_options: host_options,
  )
endforeach

executable(
  'interrupted',
  'interrupted.c',
  'breakpoint.c',
  dependencies: host,
  override_options: host_options,
)
foreach name, names : {
  'mimalloc': ['mi_malloc', 'mi_free', 'mi_usable_size'],
  'tcmalloc': ['tc_malloc', 'tc_free', 'MallocExtension_GetAllocatedSize'],
}
  # They are weak, so that the preloaded allocator serves them and the build needs none.
  own_names = [
    '-DOWN_MALLOC=' + names[0],
    '-DOWN_FREE=' + names[1],
    '-DOWN_SIZE=' + names[2],
  ]
  foreach job, flags : {'allocates': [], 'frees': ['-DFREES'], 'measures': ['-DMEASURES']}
    executable(
      '@0@_@1@'.format(name, job),
      'own_names.c',
      c_args: own_names + flags,
      dependencies: host,
      override_options: host_options,
      pie: true,
    )
  endforeach
  shared_module(
    name + '_plugin',
    'own_names_plugin.c',
    c_args: own_names,
    dependencies: faithful,
    name_prefix: '',
    override_options: host_options,
  )
endforeach
executable(
  'allocx_linked',
  'allocx.c',
  dependencies: [host, cc.find_library('jemalloc')],
  override_options: host_options,
)
static_jemalloc = [cc.find_library('jemalloc_pic', static: true), cc.find_library('m')]
# Its symbol table lies with its code, as every library's does on AArch64.
shared_module(
  'jemalloc_in_one_segment',
  'plugin.c',
  dependencies: [faithful, static_jemalloc],
  link_args: '-Wl,-z,noseparate-code',
  link_language: 'cpp',
  name_prefix: '',
  override_options: host_options,
)
executable(
  'threads_with_gaps',
  'threads.c',
  dependencies: host,
  link_args: ['-Wl,-z,separate-code', '-Wl,-z,max-page-size=0x20000'],
  override_options: host_options,
)
executable(
  'jemalloc_built_in',
  'contract.c',
  dependencies: [host, static_jemalloc],
  export_dynamic: true,
  link_language: 'cpp',
  override_options: host_options,
)

foreach name, module : {
  'plugin': ['plugin.c', []],
  'cxx_plugin': ['cxx_plugin.cc', []],
  'neighbour': ['neighbour.c', []],
  'partial_interposer': ['neighbour.c', ['-DALLOCATOR']],
  'own_array_new': ['own_array_new.cc', []],
  'own_new_plugin': ['own_new_plugin.c', []],
  'version_interposer': ['interposer.c', ['-DBY_VERSION']],
  'interposer': ['interposer.c', []],
  'alias_interposer': ['interposer.c', ['-DBY_ALIAS']],
}
  shared_module(
    name,
    module[0],
    c_args: module[1],
    dependencies: faithful,
    name_prefix: '',
    override_options: host_options,
  )
endforeach
