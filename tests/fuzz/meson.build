fuzz_targets = files(
  'copy.c',
  'events.c',
  'expr.c',
  'forms.c',
  'fuzz.c',
  'parsers.c',
  'state.c',
  'stream.c',
  'table.c',
  'values.c',
  'wal.c',
  'wal_image.c',
)
unit_sources += fuzz_targets + files('replay_test.c')

# Every build compiles libFuzzer's entry, and only that of tests/fuzz/run links it.
fuzz_entry = static_library('fuzz-entry', 'libfuzzer.c', c_args: test_args, include_directories: test_include)
if get_option('c_args').contains('-fsanitize=fuzzer-no-link')
  # Only the library's coverage should steer the fuzzer.
  executable(
    'fuzzer',
    fuzz_targets,
    '../support/allocator.c',
    c_args: test_args + ['-fno-sanitize=fuzzer-no-link'],
    dependencies: core_deps + [libpq, sqlite, dependency('threads')],
    include_directories: test_include,
    link_args: '-fsanitize=fuzzer',
    link_whole: fuzz_entry,
    objects: test_objects,
  )
endif
