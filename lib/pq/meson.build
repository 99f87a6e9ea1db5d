pq_sources = files(
  'catalog/catalog_connection.c',
  'catalog/drop_detector.c',
  'catalog/facts.c',
  'client/client.c',
  'client/feedback.c',
  'client/intake.c',
  'client/loop.c',
  'client/pacing.c',
  'client/reconnect.c',
  'client/startup.c',
  'client/wait.c',
  'connection/failure.c',
  'connection/notices.c',
  'connection/session.c',
  'connection/slot.c',
  'copy/copier.c',
  'copy/publication_poll.c',
  'copy/published_tables.c',
  'copy/published_tables_sql.c',
  'copy/table_fingerprint.c',
  'copy/workers.c',
)

# The core hides these functions, so this library has its own copy of them.
pq_base = static_library(
  'pq-base',
  files('../base/alloc.c', '../base/buffer.c', '../base/error.c',  '../base/options.c'),
  c_args: library_args,
  gnu_symbol_visibility: 'hidden',
  include_directories: [public_include, private_include],
  pic: true,
)

pq_map = '-Wl,--version-script=' + meson.current_source_dir() / 'walsift-pq.map'
pq_library = library(
  'walsift-pq',
  pq_sources,
  c_args: library_args,
  dependencies: libpq,
  gnu_symbol_visibility: 'hidden',
  include_directories: [public_include, private_include],
  install: true,
  install_rpath: '$ORIGIN',
  link_args: library_link_args + (has_version_scripts ? [pq_map] : []),
  link_depends: 'walsift-pq.map',
  link_with: [pq_base, core_library],
  version: library_version,
)
walsift_pq_dep = declare_dependency(dependencies: walsift_dep, link_with: pq_library)
meson.override_dependency('walsift-pq', walsift_pq_dep)
