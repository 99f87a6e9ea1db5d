unit_sources += files(
  'capture_test.c',
  'escape_test.c',
  'writer_test.c',
)
live_sources += files(
  'lines_live.c',
)
