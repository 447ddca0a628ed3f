add_languages('cpp', native: false)

# Two builds of the server differ in one build id, and a third has none.
foreach name, build_id : {
  'server': '0x0123456789abcdef',
  'server-rebuilt': '0x0123456789abcdee',
  'server-without-id': 'none',
}
  executable(
    name,
    'server.cc',
    cpp_args: ['-g', '-fno-builtin', '-fno-optimize-sibling-calls'],
    link_args: '-Wl,--build-id=' + build_id,
    dependencies: dependency('threads'),
    override_options: ['b_sanitize=none', 'cpp_std=c++17', 'optimization=2'],
  )
endforeach

executable(
  'demangle',
  'demangle.c',
  '../../src/preload/sys/demangle.c',
  dependencies: core,
  c_args: ['-fsanitize=address,undefined', '-fno-sanitize-recover=all'],
  link_args: '-fsanitize=address,undefined',
)
