live_sources += files('server_live.c')

test_support = static_library(
  'support',
  'allocator.c',
  'blob.c',
  'capture.c',
  'cluster.c',
  'process.c',
  'proxy.c',
  'random.c',
  'scratch.c',
  'server.c',
  'sql.c',
  'waiting.c',
  c_args: test_args,
  dependencies: test_deps,
  include_directories: test_include,
  override_options: ['optimization=1'],
)
