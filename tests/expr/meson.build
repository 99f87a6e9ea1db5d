unit_sources += files(
  'evaluate_test.c',
  'fixture.c',
  'limits_test.c',
  'spec_test.c',
  'time_zone_test.c',
  'work_test.c',
)
live_sources += files(
  'cases_live.c',
  'client_facts_live.c',
  'collation_live.c',
  'generator.c',
  'interval_live.c',
  'jsonpath_live.c',
  'like_live.c',
  'oracle.c',
  'random_live.c',
  'regex_live.c',
  'settings_live.c',
  'signatures_live.c',
)
