unit_sources += files(
  'value_test.c',
)
live_sources += files(
  'binary_live.c',
  'functions_live.c',
  'io_live.c',
  'jsonb_live.c',
  'samples.c',
  'value_live.c',
)
