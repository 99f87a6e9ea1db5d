#include "stream/slot_reader.h"

process_result tail_slot(test_server *s, const char *slot, const char *const *arguments)
{
    static unsigned copies;
    const char *copy = format_text("copy%u", ++copies);
    server_sql(s, "SELECT pg_copy_logical_replication_slot('%s', '%s')", slot, copy);
    const char *line[32] = { "walsift-tail", "-d", s->conninfo, "-S", copy, "-E", server_lsn_text(s) };
    size_t count = 0;
    while (line[count])
        count++;
    while (*arguments && count < COUNT_OF(line) - 1)
        line[count++] = *arguments++;
    return process_run(line, NO_INPUT);
}

blob tail_output(test_server *s, const char *slot, const char *const *arguments)
{
    return process_require_success("walsift-tail", tail_slot(s, slot, arguments));
}
