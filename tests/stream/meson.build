unit_sources += files(
  'fast_path_test.c',
  'scripted_stream.c',
  'stream_forget_test.c',
  'stream_test.c',
)
live_sources += files(
  'scripted_stream.c',
  'slot_reader.c',
)
