core_sources += files(
  'filter.c',
  'held_definitions.c',
  'lsn_heap.c',
  'progress.c',
  'route.c',
  'route_cohorts.c',
  'route_registry.c',
  'router.c',
  'router_next.c',
  'suppressor.c',
)
