unit_sources += files(
  'options_test.c',
  'pacing_test.c',
  'table_stamp_test.c',
)
live_sources += files(
  'aborts_live.c',
  'acks_live.c',
  'catch_up_live.c',
  'check_live.c',
  'combinations_live.c',
  'deployments_live.c',
  'drop_detector_live.c',
  'facts_live.c',
  'faults_live.c',
  'row_audit.c',
  'loops_live.c',
  'memory_live.c',
  'money_live.c',
  'pooler_live.c',
  'publication_live.c',
  'reader.c',
  'recode_live.c',
  'reconnects_live.c',
  'refusals_live.c',
  'resync_live.c',
  'retention_live.c',
  'session_live.c',
  'slots_live.c',
  'sync_copy_live.c',
  'sync_follower.c',
  'sync_join_live.c',
  'sync_rows_live.c',
  'sync_tail_live.c',
)
if not get_option('sqlite').disabled()
  live_sources += files('consumer_live.c')
endif
