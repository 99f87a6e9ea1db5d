unit_sources += files(
  'capture_test.c',
  'escape_test.c',
  'formats_test.c',
  'options_test.c',
  'writer_fixture.c',
  'writer_test.c',
)
live_sources += files(
  'debezium_live.c',
  'files_live.c',
  'keys_live.c',
  'lines_live.c',
  'plugin_fixture.c',
  'plugin_live.c',
  'refusals_live.c',
)
