unit_sources += files(
  'commit_ages_test.c',
  'commit_history_test.c',
  'fast_path_test.c',
  'many_routes_test.c',
  'model_server.c',
  'route_checkpoint_test.c',
  'schema_log_test.c',
  'scripted_stream.c',
  'stream_forget_test.c',
  'stream_test.c',
)
live_sources += files(
  'scripted_stream.c',
  'slot_reader.c',
)
