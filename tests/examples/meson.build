unit_sources += files(
  'append_test.c',
  'offline_test.c',
  'route_test.c',
)
live_sources += files(
  'libuv_live.c',
  'route_live.c',
  'suppress_live.c',
  'tail_live.c',
)

if is_variable('libnats') and libnats.found()
  example_test_deps += libnats
  live_sources += files('nats_fixture.c', 'nats_delivery_live.c', 'nats_format_live.c', 'nats_setup_live.c')
endif

# The mirror's tests are also the end-to-end tests of table sync, so only -Dsqlite=disabled leaves them out.
if libpq.found() and not get_option('sqlite').disabled()
  assert(is_variable('sqlite') and sqlite.found(), 'the tests need SQLite 3.35 or later (libsqlite3-dev on Debian)')
  example_test_deps += sqlite
  live_sources += files(
    'derived_publication_live.c',
    'feed_fixture.c',
    'lineage_live.c',
    'migration_kinds_live.c',
    'mirror_fixture.c',
    'mirror_delivery_live.c',
    'mirror_file_live.c',
    'mirror_rows_live.c',
    'mirror_schema_live.c',
    'operating_live.c',
    'route_join_live.c',
    'subquery_ddl_live.c',
    'subquery_live.c',
    'tail_file_live.c',
  )
  if is_variable('libnats') and libnats.found()
    live_sources += files('migrations_live.c')
  endif
endif
