core_sources += files(
  'fields.c',
  'readers.c',
  'row_key.c',
)
