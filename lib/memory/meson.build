core_sources += files('journal.c', 'memory_store.c', 'row_memory.c')
