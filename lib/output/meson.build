core_sources += files(
  'binary.c',
  'escape.c',
  'escape_avx2.c',
  'row.c',
  'schema_change.c',
  'table.c',
  'type_name.c',
  'writer.c',
)
