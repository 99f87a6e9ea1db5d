unit_sources += files(
  'containers_test.c',
  'error_text_test.c',
  'sealed_test.c',
  'values_test.c',
)
