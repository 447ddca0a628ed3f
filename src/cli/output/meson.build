command_sources += files('print.c')
