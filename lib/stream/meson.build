core_sources += files(
  'checkpoint.c',
  'commit_history.c',
  'fast_path.c',
  'look_ahead.c',
  'source.c',
  'stream.c',
  'stream_next.c',
  'stream_sync.c',
)
