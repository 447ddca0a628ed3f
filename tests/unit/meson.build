# Each unit test runs under ASan and UBSan; the one with real threads, under TSan too.
foreach sanitizer, names : {
  'address,undefined': ['base', 'concurrency', 'model', 'rules', 'text', 'user_frame'],
  'thread': ['concurrency'],
}
  short = sanitizer.split(',')[0]
  flags = ['-fsanitize=' + sanitizer, '-fno-sanitize-recover=all']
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

# This one single-steps the code as it ships, so it has no sanitizer.
test(
  'races',
  executable('races', 'races.c', 'bare.c', 'preempt.c', dependencies: [core, testing]),
  suite: 'unit',
  timeout: 600,
)
