#include "match/binding.h"

#include "base/alloc.h"
#include "base/catalog.h"
#include "base/error.h"
#include "expr/checksum.h"
#include "match/subqueries.h"
#include "pgoutput/relation.h"

#include <string.h>

/* Which columns a list keeps, by the values that `kept_columns` has. */
typedef struct {
    bool kept[ADDED_COLUMNS + MAX_COLUMNS];
    uint32_t added_count;
} column_set;

static bool any_column_has(const walsift_relation *relation, uint32_t flag)
{
    for (uint32_t i = 0; i < relation->column_count; i++) {
        if (relation->columns[i]->flags & flag)
            return true;
    }
    return false;
}

bool walsift_column_is_stable(const walsift_relation *relation, uint32_t column)
{
    if (!column_is_in_old_rows(relation->columns[column]))
        return false;
    /* Under FULL such an update comes from a partition with a smaller identity, which only the facts tell. */
    return relation->identity != WALSIFT_IDENTITY_FULL ||
           any_column_has(relation, WALSIFT_COLUMN_PARTITION_OMITS);
}

bool walsift_binding_reads(const binding *b, uint32_t action, uint32_t column)
{
    for (uint32_t i = 0; i < b->condition_count; i++) {
        if ((b->conditions[i].actions & action) && walsift_program_reads(b->conditions[i].program, column))
            return true;
    }
    return false;
}

bool walsift_binding_spec_reads_outside(const binding *b, const walsift_spec *spec)
{
    for (const condition *c = b->conditions; c < b->conditions + b->condition_count; c++) {
        for (uint32_t i = 0; c->spec == spec && (c->actions & OLD_ROW_ACTIONS) && i < b->input->column_count;
             i++) {
            if (!column_is_in_old_rows(b->input->columns[i]) && walsift_program_reads(c->program, i))
                return true;
        }
    }
    return false;
}

bool walsift_binding_keeps(const binding *b, uint32_t column)
{
    for (uint32_t i = 0; b->kept_columns && i < b->output->column_count; i++) {
        if (b->kept_columns[i] >= column)
            return b->kept_columns[i] == column;
    }
    return !b->kept_columns && b->output;
}

bool walsift_binding_names_column(const binding *b, uint32_t column)
{
    return walsift_binding_reads(b, ROW_ACTIONS, column) ||
           (binding_has_list(b) && walsift_binding_keeps(b, column));
}

/* After a rename, both the column and the one that has its name are left out. */
bool walsift_entry_leaves_out(const walsift_spec_table *entry, const walsift_relation *relation,
                              uint32_t column, const walsift_program_options *options)
{
    for (uint32_t i = 0; i < entry->except_column_count; i++) {
        const walsift_column_facts *added;
        if (strcmp(entry->columns[i], relation->columns[column]->name) == 0 ||
            walsift_catalog_resolve_column(options->catalog, relation, entry->columns[i], options->named_at,
                                           &added) == (int32_t)column)
            return true;
    }
    return false;
}

/* A slip in a name would leave nothing out. Among many tables, only some need to have the column. */
static walsift_status leave_columns_out(const walsift_spec_table *entry, const walsift_relation *relation,
                                        const walsift_program_options *options, column_set *out,
                                        walsift_error *error)
{
    for (uint32_t i = 0; entry->name && i < entry->except_column_count; i++) {
        const char *name = entry->columns[i];
        const walsift_column_facts *added;
        if (walsift_catalog_resolve_column(options->catalog, relation, name, options->named_at, &added) < 0 &&
            !added && !walsift_catalog_find_column(options->catalog, relation->oid, name) &&
            !walsift_catalog_name_was_dropped(options->catalog, relation->oid, name))
            return FAIL_SQL(error, WALSIFT_ERR_BIND, "42703", "column \"%s\" after EXCEPT does not exist",
                            name);
    }
    for (uint32_t i = 0; entry->except_column_count && i < relation->column_count; i++)
        out->kept[i] = !walsift_entry_leaves_out(entry, relation, i, options);
    return WALSIFT_OK;
}

static walsift_status list_columns(const walsift_spec_table *entry, const walsift_relation *relation,
                                   const walsift_program_options *options, column_set *out,
                                   walsift_error *error)
{
    memset(out->kept, entry->column_count == 0, relation->column_count);
    out->added_count = 0;
    for (uint32_t i = 0; i < entry->column_count; i++) {
        const walsift_column_facts *added;
        int32_t index = walsift_catalog_resolve_column(options->catalog, relation, entry->columns[i],
                                                       options->named_at, &added);
        if (added && !added->missing_is_unknown && added->number < MAX_COLUMNS) {
            if (out->added_count == 0)
                memset(out->kept + ADDED_COLUMNS, 0, MAX_COLUMNS);
            index = (int32_t)(ADDED_COLUMNS + added->number);
            out->added_count += !out->kept[index];
        }
        if (index < 0)
            return FAIL_SQL(
                error, WALSIFT_ERR_BIND, "42703",
                added
                    ? "column \"%s\" of the column list is newer than this change, and the server no longer "
                      "tells what older rows got; leave it out until these changes have passed"
                    : "column \"%s\" of the column list does not exist, or is not published",
                entry->columns[i]);
        out->kept[index] = true;
    }
    return leave_columns_out(entry, relation, options, out, error);
}

static bool same_columns(const column_set *a, const column_set *b, const walsift_relation *relation)
{
    return memcmp(a->kept, b->kept, relation->column_count) == 0 && a->added_count == b->added_count &&
           (a->added_count == 0 ||
            memcmp(a->kept + ADDED_COLUMNS, b->kept + ADDED_COLUMNS, MAX_COLUMNS) == 0);
}

/* Appends the listed columns that are newer than the input, each with the value that its rows read as. */
static bool append_added_columns(binding *b, const column_set *set, const walsift_program_options *options,
                                 walsift_column *room, const walsift_column **columns, uint32_t *count)
{
    b->uses_facts = true;
    b->added_values =
        walsift_alloc_zeroed(options->allocator, *count + set->added_count, sizeof *b->added_values);
    for (uint32_t number = 1; b->added_values && number < MAX_COLUMNS; number++) {
        if (!set->kept[ADDED_COLUMNS + number])
            continue;
        const walsift_column_facts *facts =
            walsift_catalog_column_by_number(options->catalog, b->input->oid, number);
        const char *text =
            facts->missing_value ? walsift_strdup(options->allocator, facts->missing_value) : NULL;
        b->added_values[*count] = (walsift_value){ text, text ? (uint32_t)strlen(text) : 0,
                                                   text ? WALSIFT_VALUE_TEXT : WALSIFT_VALUE_NULL };
        b->kept_columns[*count] = (uint16_t)(ADDED_COLUMNS + number);
        *room = walsift_catalog_stream_column(options->catalog, facts);
        room->flags = b->input->identity == WALSIFT_IDENTITY_FULL ? WALSIFT_COLUMN_IDENTITY : 0;
        columns[*count] = room++;
        b->added_value_count = ++*count;
        if (facts->missing_value && !text)
            return false;
    }
    return b->added_values != NULL;
}

static walsift_status project(binding *b, const column_set *set, const walsift_program_options *options,
                              walsift_error *error)
{
    const walsift_allocator *allocator = options->allocator;
    const walsift_relation *input = b->input;
    if (!memchr(set->kept, false, input->column_count) && set->added_count == 0) {
        b->output = walsift_relation_retain(input);
        return WALSIFT_OK;
    }
    size_t most = input->column_count + set->added_count;
    b->kept_columns = walsift_alloc_zeroed(allocator, most, sizeof *b->kept_columns);
    const walsift_column **columns = walsift_alloc(allocator, most * sizeof(const walsift_column *) +
                                                                  set->added_count * sizeof(walsift_column));
    if (!b->kept_columns || !columns) {
        walsift_dealloc(allocator, columns);
        return FAIL_NOMEM(error);
    }
    /* Under FULL the old row holds every kept column, so only a known primary key has to be listed. */
    uint32_t key = input->identity == WALSIFT_IDENTITY_FULL
                       ? WALSIFT_COLUMN_PRIMARY_KEY | WALSIFT_COLUMN_DEFERRABLE_KEY
                       : WALSIFT_COLUMN_IDENTITY | WALSIFT_COLUMN_PARTITION_KEY;
    uint32_t count = 0;
    for (uint32_t i = 0; i < input->column_count; i++) {
        const walsift_column *column = input->columns[i];
        if (set->kept[i]) {
            b->kept_columns[count] = (uint16_t)i;
            columns[count++] = column;
        } else if (column->flags & key) {
            b->omitted_key = column->name;
        }
    }
    walsift_status status =
        set->added_count == 0 ||
                append_added_columns(b, set, options, (void *)(columns + most), columns, &count)
            ? walsift_relation_with_columns(input, columns, count, allocator, &b->output, error)
            : FAIL_NOMEM(error);
    walsift_dealloc(allocator, columns);
    return status;
}

static walsift_status add_entry(binding *b, const table_matcher *t, const walsift_program_options *options,
                                walsift_error *error)
{
    b->actions |= t->entry->actions;
    if (!t->entry->where) {
        b->unconditional |= t->entry->actions;
        return WALSIFT_OK;
    }
    condition *added = &b->conditions[b->condition_count];
    *added = (condition){ .actions = t->entry->actions, .spec = t->spec, .where = table_matcher_where(t) };
    if (t->scoped)
        TRY(walsift_subqueries_prepare(t->scoped, error));
    b->has_subqueries |= t->scoped != NULL;
    TRY(walsift_program_new(added->where, b->input, options, &added->program, error));
    b->condition_count++;
    b->uses_labels |= walsift_program_uses_labels(added->program);
    b->uses_facts |= walsift_program_uses_facts(added->program) ||
                     walsift_program_time_zone(added->program) || b->uses_labels;
    b->same_for_all_actions &= (added->actions & ROW_ACTIONS) == ROW_ACTIONS;
    return WALSIFT_OK;
}

static bool watch_alike(const walsift_spec_table *a, const walsift_spec_table *b)
{
    bool same = a->update_column_count == b->update_column_count;
    for (uint32_t i = 0; same && i < a->update_column_count; i++)
        same = strcmp(a->update_columns[i], b->update_columns[i]) == 0;
    return same;
}

static walsift_status watch_columns(binding *b, table_matcher *const *matchers, size_t matcher_count,
                                    const walsift_program_options *options, walsift_error *error)
{
    const walsift_spec_table *first = NULL;
    for (size_t i = 0; i < matcher_count; i++) {
        if (!(matchers[i]->entry->actions & WALSIFT_ACTION_UPDATE))
            continue;
        first = first ? first : matchers[i]->entry;
        if (!watch_alike(first, matchers[i]->entry))
            return FAIL_SQL(error, WALSIFT_ERR_BIND, "0A000",
                            "its specs have different lists after UPDATE OF");
    }
    if (!first || first->update_column_count == 0)
        return WALSIFT_OK;
    b->watched_columns =
        walsift_alloc_zeroed(options->allocator, first->update_column_count, sizeof(uint16_t));
    if (!b->watched_columns)
        return FAIL_NOMEM(error);
    for (uint32_t i = 0; i < first->update_column_count; i++) {
        const walsift_column_facts *added;
        int32_t index = walsift_catalog_resolve_column(options->catalog, b->input, first->update_columns[i],
                                                       options->named_at, &added);
        if (index < 0 && !added)
            return FAIL_SQL(error, WALSIFT_ERR_BIND, "42703",
                            "column \"%s\" after UPDATE OF does not exist, or is not published",
                            first->update_columns[i]);
        b->watched_columns[i] = index < 0 ? ADDED_COLUMNS : (uint16_t)index;
    }
    b->watching = first;
    return WALSIFT_OK;
}

/* Rows enter and leave without a change of their own, and only row memory knows which a route has. */
static walsift_status check_for_subqueries(binding *b, walsift_error *error)
{
    b->reads_outside_identity = b->uses_facts = true;
    b->reads_only_key = false;
    if (!b->same_for_all_actions || b->unconditional)
        return FAIL_SQL(error, WALSIFT_ERR_BIND, "0A000",
                        "beside a subquery, each of its specs needs a row filter, and must publish inserts, "
                        "updates and deletes");
    if (!walsift_relation_has_unique_key(b->input) || b->partial_identity)
        return FAIL_SQL(
            error, WALSIFT_ERR_BIND, "42P10",
            "a row filter with a subquery needs a primary key that is not deferrable, or a replica "
            "identity index");
    return b->omitted_key
               ? FAIL_SQL(error, WALSIFT_ERR_BIND, "42P10",
                          "a row filter with a subquery needs the key's column \"%s\" in the column list",
                          b->omitted_key)
               : WALSIFT_OK;
}

static walsift_status add_entries(binding *b, table_matcher *const *matchers, size_t matcher_count,
                                  const walsift_program_options *options, const walsift_spec **failed_spec,
                                  walsift_error *error)
{
    b->conditions = walsift_alloc_zeroed(options->allocator, matcher_count, sizeof *b->conditions);
    if (!b->conditions)
        return FAIL_NOMEM(error);
    column_set first;
    column_set later;
    for (size_t i = 0; i < matcher_count; i++) {
        *failed_spec = matchers[i]->spec;
        TRY(list_columns(matchers[i]->entry, b->input, options, i == 0 ? &first : &later, error));
        if (i > 0 && !same_columns(&first, &later, b->input))
            return FAIL_SQL(error, WALSIFT_ERR_BIND, "0A000", "its specs have different column lists");
        TRY(add_entry(b, matchers[i], options, error));
    }
    *failed_spec = NULL;
    b->listed = matchers[0]->entry;
    TRY(project(b, &first, options, error));
    TRY(watch_columns(b, matchers, matcher_count, options, error));
    return b->has_subqueries ? check_for_subqueries(b, error) : WALSIFT_OK;
}

walsift_status walsift_binding_init(binding *b, const walsift_relation *relation,
                                    table_matcher *const *matchers, size_t matcher_count,
                                    const walsift_program_options *options, const walsift_spec **failed_spec,
                                    walsift_error *error)
{
    *b = (binding){ .input = walsift_relation_retain(relation),
                    .reads_only_key = true,
                    .same_for_all_actions = true };
    const walsift_table_facts *table = walsift_catalog_get_table(options->catalog, relation->oid);
    b->partitioned = table && ((table->flags & WALSIFT_TABLE_PARTITIONED) || table->ancestor_count > 0);
    b->partial_identity = options->catalog && relation_identity_is_partial(relation);
    /* Which specs cover a table that was detached depends on the transaction. */
    b->uses_facts = table && table->detach_xid;
    if (matcher_count == 0)
        return WALSIFT_OK;
    walsift_status status = add_entries(b, matchers, matcher_count, options, failed_spec, error);
    if (status != WALSIFT_OK) {
        walsift_error_prefix(error, "table \"%s.%s\": ", relation->schema, relation->name);
        return status;
    }
    for (uint32_t i = 0; i < relation->column_count; i++) {
        if (walsift_binding_reads(b, WALSIFT_ACTION_UPDATE, i) && !walsift_column_is_stable(relation, i))
            b->reads_only_key = false;
        b->reads_outside_identity |= !column_is_in_old_rows(relation->columns[i]) &&
                                     walsift_binding_reads(b, OLD_ROW_ACTIONS & ~b->unconditional, i);
    }
    b->same_for_all_actions &= b->unconditional == 0;
    b->keeps_deleted_rows = (~b->actions & (WALSIFT_ACTION_DELETE | WALSIFT_ACTION_TRUNCATE)) ||
                            (table && (table->flags & WALSIFT_TABLE_OMITS_REMOVALS));
    return WALSIFT_OK;
}

walsift_status walsift_binding_report(const binding *b, notice_queue *notices, walsift_error *error)
{
    for (uint32_t i = 0; b->watching && i < b->watching->update_column_count; i++) {
        const walsift_column *column =
            b->watched_columns[i] < ADDED_COLUMNS ? b->input->columns[b->watched_columns[i]] : NULL;
        if (column && !column_is_in_old_rows(column))
            TRY(walsift_notices_add(notices, error, "table \"%s.%s\": " WATCHED_COLUMN_IS_NOT_SENT,
                                    b->input->schema, b->input->name, column->name));
    }
    for (uint32_t i = 0; i < b->condition_count; i++) {
        const char *text = walsift_program_time_zone(b->conditions[i].program);
        if (text && !*text)
            TRY(walsift_notices_add(
                notices, error,
                "table \"%s.%s\": the database's time zone is unknown, so the row filter assumes UTC",
                b->input->schema, b->input->name));
        for (uint32_t k = 0; (text = walsift_program_notice_at(b->conditions[i].program, k)) != NULL; k++)
            TRY(walsift_notices_add(notices, error, "table \"%s.%s\": %s", b->input->schema, b->input->name,
                                    text));
    }
    return WALSIFT_OK;
}

walsift_status walsift_binding_report_moved_name(const binding *b, const walsift_program_options *options,
                                                 notice_queue *notices, bool *is_given, walsift_error *error)
{
    const walsift_relation *table = b->input;
    const table_entry *entry = catalog_entry(options->catalog, table->oid);
    bool has_history = entry && entry->history && entry->history->columns.first;
    for (uint32_t i = 0; has_history && !*is_given && i < table->column_count; i++) {
        const walsift_column_facts *added;
        const char *name = table->columns[i]->name;
        int32_t meant =
            walsift_catalog_resolve_column(options->catalog, table, name, options->named_at, &added);
        if (meant < 0 || (uint32_t)meant == i || !walsift_binding_names_column(b, (uint32_t)meant))
            continue;
        TRY(walsift_notices_add(
            notices, error,
            "table \"%s.%s\": the spec follows its column \"%s\" to the name \"%s\", as a "
            "publication would; it takes the other \"%s\" once you change the spec, or drop \"%s\"",
            table->schema, table->name, name, table->columns[meant]->name, name,
            table->columns[meant]->name));
        *is_given = true;
    }
    return WALSIFT_OK;
}

void walsift_binding_free(binding *b, const walsift_allocator *allocator)
{
    for (uint32_t i = 0; i < b->condition_count; i++)
        walsift_program_free(b->conditions[i].program);
    walsift_dealloc(allocator, b->conditions);
    walsift_dealloc(allocator, b->kept_columns);
    walsift_dealloc(allocator, b->watched_columns);
    for (uint32_t i = 0; i < b->added_value_count; i++)
        walsift_dealloc(allocator, b->added_values[i].data);
    walsift_dealloc(allocator, b->added_values);
    walsift_relation_release(b->input);
    walsift_relation_release(b->output);
}
