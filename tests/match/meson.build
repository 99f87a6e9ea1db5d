unit_sources += files(
  'explain_test.c',
  'filter_test.c',
  'router_catalog_test.c',
  'router_index_test.c',
)
live_sources += files(
  'filter_live.c',
)
