command_sources += files('print.c', 'scan_text.c')
