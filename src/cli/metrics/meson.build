command_sources += files(
  'bodies.c',
  'command.c',
  'connections.c',
  'exposition.c',
  'outside.c',
  'pprof_endpoint.c',
  'process.c',
  'scrape.c',
  'server.c',
)

install_data('alerts.yml', install_dir: get_option('datadir') / 'heapledger')
