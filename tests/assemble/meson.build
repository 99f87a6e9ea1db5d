unit_sources += files(
  'assembler_test.c',
)
live_sources += files(
  'assembler_live.c',
)
