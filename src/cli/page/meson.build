command_sources += files(
  'charts.c',
  'descendants.c',
  'document.c',
  'excerpt.c',
  'flame.c',
  'heap_profiles.c',
  'left_out.c',
  'recording.c',
  'replay.c',
  'run_page.c',
)

# The scripts share one scope, and run in this order.
page_parts = {
  'page_html': files('web/page.html'),
  'page_style': files('web/page.css'),
  'page_script': files(
    'web/data.js',
    'web/format.js',
    'web/dom.js',
    'web/plot.js',
    'web/chart.js',
    'web/verdict.js',
    'web/overview.js',
    'web/scan.js',
    'web/breakdown.js',
    'web/tables.js',
    'web/flame.js',
    'web/main.js',
  ),
}
embed = find_program('embed')
foreach name, inputs : page_parts
  command_sources += custom_target(
    input: inputs,
    output: name + '.c',
    command: [embed, name, '@INPUT@'],
    capture: true,
  )
endforeach
