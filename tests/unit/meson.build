# Each unit test runs under ASan and UBSan; the one with real threads, under TSan too.
foreach sanitizer, names : {
  'address,undefined': ['base', 'concurrency', 'model', 'rules', 'text', 'user_frame'],
  'thread': ['concurrency'],
}
  short = sanitizer.split(',')[0]
  flags = ['-fsanitize=' + sanitizer, '-fno-sanitize-recover=all']
  # gcc would warn that TSan gives a fence no meaning, which docs/design.md says too.
  flags += cc.get_supported_arguments('-Wno-tsan')
  sanitized_core = static_library(
    'core-' + short,
    core_sources,
    'bare.c',
    include_directories: [includes, '..'],
    c_args: flags,
  )
  foreach name : names
    program = executable(
      '@0@-@1@'.format(name, short),
      name + '.c',
      include_directories: includes,
      dependencies: testing,
      link_with: sanitized_core,
      c_args: flags,
      link_args: flags,
    )
    # Older sanitizer runtimes cannot start under a new kernel's address randomisation.
    test(
      '@0@ (@1@)'.format(name, short),
      find_program('setarch'),
      args: ['-R', program],
      suite: 'unit',
      timeout: 600,
    )
  endforeach
endforeach

# These run the code as it ships: TSan gets other loads and stores, and races.c single-steps.
foreach name, more_sources : {'concurrency': [], 'races': ['preempt.c']}
  test(
    name,
    executable(name, name + '.c', 'bare.c', more_sources, dependencies: [core, testing]),
    suite: 'unit',
    timeout: 600,
  )
endforeach
