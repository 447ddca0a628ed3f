command_sources += files('allocator.c', 'desk.c', 'grid.c', 'pen.c', 'screen.c', 'sheet.c', 'watch.c')
