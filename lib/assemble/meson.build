core_sources += files(
  'assembler.c',
  'event_spool.c',
  'pager.c',
  'sent_relations.c',
  'spill_file.c',
  'spool.c',
  'streamed.c',
)
