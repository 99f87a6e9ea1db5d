core_sources += files(
  'checkpoint.c',
  'commit_history.c',
  'fast_path.c',
  'fetch_queue.c',
  'look_ahead.c',
  'schema_log.c',
  'source.c',
  'stream.c',
  'stream_fetch.c',
  'stream_next.c',
  'stream_specs.c',
  'stream_sync.c',
)
