trend_sources = files('history.c', 'series.c', 'trend.c')
command_sources += trend_sources
