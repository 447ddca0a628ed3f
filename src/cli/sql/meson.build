command_sources += files('database.c', 'result.c')
