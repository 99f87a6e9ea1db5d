unit_sources += files(
  'choice_test.c',
  'explain_test.c',
  'filter_test.c',
  'router_catalog_test.c',
  'router_index_test.c',
)
live_sources += files(
  'choice_live.c',
  'filter_live.c',
  'subqueries_live.c',
)
