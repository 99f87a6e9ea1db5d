examples_common = static_library(
  'examples-common',
  'common/append.c',
  'common/cli.c',
  'common/formats.c',
  'common/formatter.c',
  'common/man_page.c',
  'common/messages.c',
  'common/offline.c',
  'common/output.c',
  'common/stream_options.c',
  'common/failure.c',
  dependencies: walsift_dep,
)

# Installed programs find the libraries next to their own folder, wherever the prefix is.
example_rpath = '$ORIGIN/..' / get_option('libdir')
example_programs = []

offline_programs = {
  'ddl': files('ddl/folder.c', 'ddl/history.c', 'ddl/line.c', 'ddl/main.c', 'ddl/names.c', 'ddl/state.c'),
  'dump': files('dump.c'),
  'filter': files('filter.c'),
  'suppress': files('suppress.c'),
}
foreach name, sources : offline_programs
  example_programs += executable(
    'walsift-' + name,
    sources,
    dependencies: walsift_dep,
    install: true,
    install_rpath: example_rpath,
    link_with: examples_common,
  )
endforeach

if libpq.found()
  examples_live = static_library(
    'examples-live',
    'common/commands.c',
    'common/connection_options.c',
    'common/live.c',
    'common/metrics.c',
    'common/recvlogical_options.c',
    'common/signals.c',
    'common/status.c',
    'common/writer.c',
    dependencies: [walsift_pq_dep, libpq, dependency('threads')],
  )
  example_programs += executable(
    'walsift-tail',
    'tail.c',
    dependencies: [walsift_pq_dep, libpq],
    install: true,
    install_rpath: example_rpath,
    link_with: [examples_live, examples_common],
  )
endif

# Without libpq it reads only captures.
example_programs += executable(
  'walsift-route',
  files('route/files.c', 'route/main.c', 'route/routes.c') + (libpq.found() ? files('route/live.c') : []),
  c_args: libpq.found() ? ['-DWITH_LIVE'] : [],
  dependencies: libpq.found() ? [walsift_pq_dep, libpq] : [walsift_dep],
  install: true,
  install_rpath: example_rpath,
  link_with: (libpq.found() ? [examples_live] : []) + [examples_common],
)

nats_option = get_option('nats').require(libpq.found(), error_message: 'walsift-nats needs the option pq')
libnats = dependency('libnats', include_type: 'system', required: nats_option, version: '>=3.4')
if libnats.found()
  example_programs += executable(
    'walsift-nats',
    files(
      'nats/broker.c',
      'nats/key.c',
      'nats/main.c',
      'nats/names.c',
      'nats/outbox.c',
      'nats/publisher.c',
      'nats/reply.c',
    ),
    dependencies: [walsift_pq_dep, libpq, libnats],
    install: true,
    install_rpath: example_rpath,
    link_with: [examples_live, examples_common],
  )
endif

libuv_option = get_option('libuv').require(libpq.found(), error_message: 'the libuv example needs the option pq')
libuv = dependency('libuv', include_type: 'system', required: libuv_option)
if libuv.found()
  executable('libuv-example', 'libuv.c', dependencies: [walsift_pq_dep, libuv])
endif

if sqlite.found()
  example_programs += executable(
    'walsift-mirror',
    files(
      'mirror/change.c',
      'mirror/columns.c',
      'mirror/hidden_tables.c',
      'mirror/main.c',
      'mirror/mirror.c',
      'mirror/registry.c',
      'mirror/sql.c',
      'mirror/store.c',
      'mirror/table.c',
      'mirror/values.c',
    ),
    dependencies: [walsift_pq_dep, libpq, sqlite],
    install: true,
    install_rpath: example_rpath,
    link_with: [examples_live, examples_common],
  )
endif

# A cross build that cannot run the programs goes without their manual pages.
foreach program : meson.can_run_host_binaries() ? example_programs : []
  custom_target(
    capture: true,
    command: [program, '--man-page'],
    install: true,
    install_dir: get_option('mandir') / 'man1',
    output: program.name() + '.1',
  )
endforeach
