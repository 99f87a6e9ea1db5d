unit_sources += files(
  'thread_group.c',
  'host_locale.c',
  'limits_test.c',
  'memory_test.c',
  'threads_test.c',
)
live_sources += files(
  'thread_group.c',
  'host_locale.c',
  'threads_live.c',
)

# Under ThreadSanitizer these make the only test program. The runner is always built, so that it is linted.
plain_runner = static_library('plain-runner', 'plain/runner.c')
thread_sources = stream_test_helpers + files(
  '../expr/fixture.c',
  '../pq/reader.c',
  '../deliver/progress_test.c',
  '../stream/scripted_stream.c',
  '../wal/sample.c',
  'thread_group.c',
  'threads_live.c',
  'threads_test.c',
)
