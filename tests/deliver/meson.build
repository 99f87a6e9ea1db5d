unit_sources += files(
  'progress_test.c',
  'router_fixture.c',
  'router_random_test.c',
  'router_test.c',
  'suppressor_test.c',
)
live_sources += files(
  'router_fixture.c',
  'router_live.c',
)
