command_sources += files(
  'allocator.c',
  'command.c',
  'lookup.c',
  'poller.c',
  'screen.c',
  'table_model.c',
  'table_view.c',
  'terminal.c',
  'ui_state.c',
  'views.c',
)
