#include "match/binding.h"

#include "base/alloc.h"
#include "base/error.h"
#include "expr/checksum.h"
#include "pgoutput/relation.h"

#include <string.h>

/* Which columns a list keeps. */
typedef struct {
    bool kept[MAX_COLUMNS];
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

static walsift_status list_columns(const walsift_spec_table *entry, const walsift_relation *relation,
                                   column_set *out, walsift_error *error)
{
    memset(out->kept, entry->column_count == 0, relation->column_count);
    for (uint32_t i = 0; i < entry->column_count; i++) {
        int32_t index = walsift_relation_find_column(relation, entry->columns[i]);
        if (index < 0)
            return FAIL_SQL(error, WALSIFT_ERR_BIND, "42703",
                            "column \"%s\" of the column list does not exist, or is not published",
                            entry->columns[i]);
        out->kept[index] = true;
    }
    return WALSIFT_OK;
}

static walsift_status project(binding *b, const column_set *set, const walsift_allocator *allocator,
                              walsift_error *error)
{
    const walsift_relation *input = b->input;
    if (!memchr(set->kept, false, input->column_count)) {
        b->output = walsift_relation_retain(input);
        return WALSIFT_OK;
    }
    b->kept_columns = walsift_alloc_zeroed(allocator, input->column_count, sizeof *b->kept_columns);
    const walsift_column **columns =
        walsift_alloc_zeroed(allocator, input->column_count, sizeof(const walsift_column *));
    if (!b->kept_columns || !columns) {
        walsift_dealloc(allocator, columns);
        return FAIL_NOMEM(error);
    }
    /* Under FULL the old row holds every kept column, so only a known primary key has to be listed. */
    uint32_t key = input->identity == WALSIFT_IDENTITY_FULL
                       ? WALSIFT_COLUMN_PRIMARY_KEY | WALSIFT_COLUMN_DEFERRABLE_KEY
                       : WALSIFT_COLUMN_IDENTITY;
    walsift_relation_options output = { .struct_size = sizeof output,
                                        .oid = input->oid,
                                        .allocator = allocator,
                                        .schema = input->schema,
                                        .name = input->name,
                                        .identity = input->identity,
                                        .columns = columns };
    for (uint32_t i = 0; i < input->column_count; i++) {
        const walsift_column *column = input->columns[i];
        if (set->kept[i]) {
            b->kept_columns[output.column_count] = (uint16_t)i;
            columns[output.column_count++] = column;
        } else if (column->flags & key) {
            b->omitted_key = column->name;
        }
    }
    walsift_status status = walsift_relation_new(&output, &b->output, error);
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
    *added = (condition){ .actions = t->entry->actions, .spec = t->spec };
    TRY(walsift_program_new(t->entry->where, b->input, options, &added->program, error));
    b->condition_count++;
    b->uses_facts |= walsift_program_uses_facts(added->program) || walsift_program_time_zone(added->program);
    return WALSIFT_OK;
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
        TRY(list_columns(matchers[i]->entry, b->input, i == 0 ? &first : &later, error));
        if (i > 0 && memcmp(first.kept, later.kept, b->input->column_count) != 0)
            return FAIL_SQL(error, WALSIFT_ERR_BIND, "0A000", "its specs have different column lists");
        TRY(add_entry(b, matchers[i], options, error));
    }
    *failed_spec = NULL;
    return project(b, &first, options->allocator, error);
}

walsift_status walsift_binding_init(binding *b, const walsift_relation *relation,
                                    table_matcher *const *matchers, size_t matcher_count,
                                    const walsift_program_options *options, const walsift_spec **failed_spec,
                                    walsift_error *error)
{
    *b = (binding){ .input = walsift_relation_retain(relation), .reads_only_key = true };
    const walsift_table_facts *table = walsift_catalog_get_table(options->catalog, relation->oid);
    b->partitioned = table && ((table->flags & WALSIFT_TABLE_PARTITIONED) || table->ancestor_count > 0);
    b->partial_identity = options->catalog && relation_identity_is_partial(relation);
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
    }
    return WALSIFT_OK;
}

walsift_status walsift_binding_report(const binding *b, notice_queue *notices, walsift_error *error)
{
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

void walsift_binding_free(binding *b, const walsift_allocator *allocator)
{
    for (uint32_t i = 0; i < b->condition_count; i++)
        walsift_program_free(b->conditions[i].program);
    walsift_dealloc(allocator, b->conditions);
    walsift_dealloc(allocator, b->kept_columns);
    walsift_relation_release(b->input);
    walsift_relation_release(b->output);
}
