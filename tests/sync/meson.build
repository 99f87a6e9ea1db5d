unit_sources += files(
  'sync_model_test.c',
  'sync_replica.c',
  'sync_test.c',
  'sync_transport.c',
)
live_sources += files(
  'sync_replica.c',
)
