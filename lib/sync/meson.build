core_sources += files(
  'cohorts.c',
  'copy_parts.c',
  'lookups.c',
  'passed_xids.c',
  'saved_tables.c',
  'sync_dispatch.c',
  'sync_events.c',
  'table_copy.c',
  'table_sync.c',
)
