core_sources += files(
  'saved_tables.c',
  'sync_dispatch.c',
  'sync_events.c',
  'table_sync.c',
)
