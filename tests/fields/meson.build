unit_sources += files('fields_test.c')
live_sources += files('fields_live.c')
