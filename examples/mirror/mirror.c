#include "mirror.h"

#include "../common/cli.h"
#include "change.h"
#include "columns.h"
#include "hidden_tables.h"
#include "registry.h"
#include "sql.h"

#include <stdlib.h>

#define uthash_fatal(message) check_alloc(NULL)
#include <uthash.h>

/* A table whose statements are kept. OIDs identify them, since names change and pass to other tables. */
typedef struct {
    uint32_t oid;
    table *table;
    UT_hash_handle hh;
} open_table;

struct mirror {
    walsift_sync *sync;
    walsift_value_reader *reader;
    const walsift_catalog *catalog;
    open_table *open_tables;
};

mirror *mirror_new(walsift_client *client)
{
    mirror *m = check_alloc(calloc(1, sizeof *m));
    m->sync = walsift_stream_sync(walsift_client_stream(client));
    m->catalog = walsift_client_catalog(client);
    walsift_value_reader_options options = { .struct_size = sizeof options, .catalog = m->catalog };
    walsift_error error;
    cli_check(walsift_value_reader_new(&options, &m->reader, &error), &error);
    return m;
}

static open_table *find_table(const mirror *m, uint32_t oid)
{
    open_table *found;
    HASH_FIND(hh, m->open_tables, &oid, sizeof oid, found);
    return found;
}

static void close_table(mirror *m, open_table *closing)
{
    if (!closing || !m->open_tables)
        return;
    HASH_DELETE(hh, m->open_tables, closing);
    table_free(closing->table);
    free(closing);
}

static void close_tables(mirror *m)
{
    open_table *next = m->open_tables;
    HASH_CLEAR(hh, m->open_tables);
    while (next) {
        open_table *closing = next;
        next = closing->hh.next;
        table_free(closing->table);
        free(closing);
    }
}

void mirror_free(mirror *m)
{
    close_tables(m);
    walsift_value_reader_free(m->reader);
    free(m);
}

static void copy_again(mirror *m, const walsift_relation *relation, const char *reason)
{
    walsift_error error;
    cli_say("table \"%s.%s\" will be copied again: %s", relation->schema, relation->name, reason);
    cli_check(walsift_sync_repeat(m->sync, relation->oid, &error), &error);
    registry_set_stale(relation->oid);
    close_table(m, find_table(m, relation->oid));
}

/* As registry_target(), once that table has the relation's columns. */
static char *aligned_target(mirror *m, const walsift_relation *relation, bool latest)
{
    char *target = registry_target(relation->oid);
    if (!target || columns_align(relation, target, latest, m->reader, m->catalog))
        return target;
    sqlite3_free(target);
    copy_again(m, relation, "its columns have changed");
    return NULL;
}

static void apply_row(mirror *m, const walsift_event *row)
{
    const walsift_relation *relation = row->relation;
    open_table *opened = find_table(m, relation->oid);
    if (!opened || opened->table->relation != relation) {
        close_table(m, opened);
        char *target = aligned_target(m, relation, false);
        if (!target)
            return;
        if (!(row->flags & WALSIFT_FLAG_COPIED))
            columns_index(relation, target);
        opened = check_alloc(malloc(sizeof *opened));
        *opened = (open_table){ .oid = relation->oid, .table = table_new(relation, target, m->reader) };
        HASH_ADD(hh, m->open_tables, oid, sizeof opened->oid, opened);
    }
    const char *trouble = row->kind == WALSIFT_EVENT_RESET_RANGE
                              ? change_delete_range(opened->table, row, m->catalog)
                              : change_apply(opened->table, row);
    if (trouble)
        copy_again(m, relation, trouble);
}

static void truncate_table(const walsift_relation *relation)
{
    char *target = registry_target(relation->oid);
    if (target)
        sql_run("DELETE FROM \"%w\"", target);
    sqlite3_free(target);
}

static void start_copy(mirror *m, const walsift_relation *relation)
{
    char *definitions = columns_define(relation, m->reader);
    registry_start_copy(relation, definitions);
    columns_note_numbers(relation);
    sqlite3_free(definitions);
}

/* An index is quicker to build after the copy than during it. */
static void align_fully(mirror *m, const walsift_relation *relation)
{
    char *target = aligned_target(m, relation, true);
    if (target)
        columns_index(relation, target);
    sqlite3_free(target);
}

/* Each row aligns its own table, so a Define matters only where no row may follow. */
void mirror_apply(mirror *m, const walsift_step *step)
{
    uint32_t kind = step->event ? step->event->kind : 0;
    if (step->kind == WALSIFT_STEP_PUT || step->kind == WALSIFT_STEP_DELETE ||
        (step->kind == WALSIFT_STEP_EVENT && kind == WALSIFT_EVENT_RESET_RANGE)) {
        apply_row(m, step->event);
        return;
    }
    if (step->kind == WALSIFT_STEP_EMPTY && kind == WALSIFT_EVENT_TRUNCATE)
        truncate_table(step->table);
    if (step->kind == WALSIFT_STEP_EVENT || kind == WALSIFT_EVENT_TRUNCATE ||
        (step->kind == WALSIFT_STEP_DEFINE && kind != WALSIFT_EVENT_TABLE_CHANGED))
        return;
    /* Names can pass on, so other tables' statements may be out of date too. */
    close_tables(m);
    hidden_count_step();
    if (kind == WALSIFT_EVENT_COPY_START)
        start_copy(m, step->table);
    if (step->kind == WALSIFT_STEP_DEFINE || step->kind == WALSIFT_STEP_READY)
        align_fully(m, step->table);
    if (step->kind == WALSIFT_STEP_READY)
        registry_finish_copy(step->table->oid);
    if (step->kind == WALSIFT_STEP_DEFINE || step->kind == WALSIFT_STEP_READY)
        registry_rename(step->table);
    if (step->kind == WALSIFT_STEP_REMOVE)
        registry_remove(step->table->oid);
}
