unit_sources += files('keyed_test.c')
