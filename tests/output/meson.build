unit_sources += files(
  'escape_test.c',
  'writer_test.c',
)
live_sources += files(
  'lines_live.c',
)
