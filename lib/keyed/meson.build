core_sources += files('keyed.c', 'net_effect.c')
