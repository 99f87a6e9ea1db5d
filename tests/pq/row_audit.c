#include "row_audit.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FEW_ROWS "INSERT INTO written (pad) SELECT 'x' FROM generate_series(1, 3);\n"
/* More than the least logical_decoding_work_mem, so that the server streams or spills it. */
#define MANY_ROWS "INSERT INTO written (pad) SELECT repeat('x', 1000) FROM generate_series(1, 70);\n"
#define PREPARE "SELECT txid_current() AS xid \\gset\nPREPARE TRANSACTION 'g:xid';\n\\sleep 3 ms\n"

static const struct {
    int weight;
    const char *sql;
} scripts[] = {
    { 30, FEW_ROWS },
    { 5, "INSERT INTO unpublished VALUES (1);\n" },
    { 1, "BEGIN;\n" MANY_ROWS "\\sleep 10 ms\nSAVEPOINT a;\n" MANY_ROWS "ROLLBACK TO a;\n" FEW_ROWS
         "COMMIT;\n" },
    { 1, "BEGIN;\n" MANY_ROWS "\\sleep 10 ms\nROLLBACK;\n" },
    { 5, "BEGIN;\n" FEW_ROWS PREPARE "COMMIT PREPARED 'g:xid';\n" },
    { 1, "BEGIN;\n" MANY_ROWS PREPARE "COMMIT PREPARED 'g:xid';\n" },
    { 2, "BEGIN;\n" FEW_ROWS PREPARE "ROLLBACK PREPARED 'g:xid';\n" },
};

static const char *script_path(size_t index)
{
    return scratch_path(format_text("load-%zu.sql", index));
}

void audit_create(test_server *s)
{
    server_sql(s,
               "CREATE TABLE written (id bigserial PRIMARY KEY, pad text); CREATE TABLE unpublished (n int);"
               "CREATE PUBLICATION p FOR TABLE written");
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        file_write(script_path(i), scripts[i].sql, strlen(scripts[i].sql));
}

test_process *audit_start_load(test_server *s, uint64_t seed)
{
    const char *line[8 + COUNT_OF(scripts)] = { format_text("%s/pgbench", s->bindir),
                                                "--no-vacuum",
                                                "--client=3",
                                                "--rate=150",
                                                "--time=86400",
                                                format_text("--random-seed=%" PRIu64, seed % INT32_MAX) };
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        line[6 + i] = format_text("--file=%s@%d", script_path(i), scripts[i].weight);
    line[6 + COUNT_OF(scripts)] = format_text("%s application_name=load", s->conninfo);
    return process_start(line, NULL);
}

void audit_stop_load(test_server *s, test_process *load)
{
    if (process_running(load))
        process_signal(load, SIGKILL);
    process_wait(load, PATIENCE);
    server_await(s, "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'load'");
    for (const char *gid; (gid = server_value(s, "SELECT min(gid) FROM pg_prepared_xacts")) != NULL;)
        server_sql(s, "COMMIT PREPARED '%s'", gid);
}

/* Marks an id, and says whether it was marked before. */
static bool mark(blob *set, size_t id)
{
    while (set->size <= id)
        blob_add(set, "", 1);
    bool before = set->data[id];
    set->data[id] = 1;
    return before;
}

/* `ids` are numbers, each after a space. */
static void commit(row_audit *audit, blob *in_this_run, const char *ids)
{
    audit->transactions++;
    while (*ids == ' ') {
        char *end;
        size_t id = strtoul(ids, &end, 10);
        mark(&audit->seen, id);
        audit->repeats += mark(in_this_run, id);
        ids = end;
    }
}

static const char *after(const char *line, const char *key)
{
    const char *found = strstr(line, key);
    if (!found)
        fail_test("no %s in %s", key, line);
    return found + strlen(key);
}

void audit_read_output(row_audit *audit, const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        fail_test("cannot read %s", path);
    blob open = { 0 };
    blob in_this_run = { 0 };
    blob_add(&open, "", 0);
    blob_add(&audit->prepared, "", 0);
    audit->runs++;
    char line[2048];
    while (fgets(line, sizeof line, file) && strchr(line, '\n')) {
        char action = *after(line, "\"action\":\"");
        char gid[32] = "";
        if (action == 'P' || action == 'K')
            snprintf(gid, sizeof gid, "\n%lu:", strtoul(after(line, "\"gid\":\"g"), NULL, 10));
        if (action == 'I') {
            blob_printf(&open, " %lu", strtoul(after(line, "\"value\":"), NULL, 10));
            continue;
        }
        if (action == 'B')
            cr_assert_eq(open.size, 0, "a transaction begins inside another, with no Discard between");
        if (action == 'C')
            commit(audit, &in_this_run, open.data);
        if (action == 'P')
            blob_printf(&audit->prepared, "%s%s", gid, open.data);
        if (action == 'K' && strstr(audit->prepared.data, gid))
            commit(audit, &in_this_run, after(audit->prepared.data, gid));
        audit->prepares += action == 'P';
        audit->discards += action == 'X';
        blob_clear(&open);
    }
    fclose(file);
    blob_free(&open);
    blob_free(&in_this_run);
}

audit_result audit_finish(row_audit *audit, test_server *s)
{
    audit_result result = { 0 };
    for (size_t id = 0; id < audit->seen.size; id++)
        result.invented += audit->seen.data[id] != 0;
    for (const char *row = server_rows(s, "SELECT id FROM written"); *row; row = strchr(row, '\n') + 1) {
        bool seen = mark(&audit->seen, strtoul(row, NULL, 10));
        result.rows++;
        result.lost += !seen;
        result.invented -= seen;
    }
    blob_free(&audit->seen);
    blob_free(&audit->prepared);
    return result;
}
