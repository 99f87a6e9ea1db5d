#include "pgoutput/relation.h"

#include "base/catalog.h"
#include "base/error.h"
#include "base/options.h"
#include "base/pack.h"

#include <walsift/event.h>

#include <inttypes.h>

static void pack_relation(pack *p, const walsift_relation_options *options)
{
    uint32_t count = options->column_count;
    relation_object *object = pack_add(p, NULL, sizeof *object);
    uint8_t *null_kinds = pack_add(p, NULL, (size_t)count * 2);
    const walsift_column **pointers = pack_add(p, NULL, count * sizeof(const walsift_column *));
    walsift_column *columns = pack_add(p, NULL, count * sizeof *columns);
    for (uint32_t i = 0; i < count; i++) {
        walsift_column column;
        walsift_options_load(&column, sizeof column, options->columns[i], NULL);
        const char *type_schema = column.type_schema ? column.type_schema : "pg_catalog";
        column.name = pack_string(p, column.name);
        column.type_schema = pack_string(p, column.type_name ? type_schema : NULL);
        column.type_name = pack_string(p, column.type_name);
        if (object) {
            columns[i] = column;
            pointers[i] = &columns[i];
        }
    }
    const char *schema = pack_string(p, options->schema ? options->schema : "public");
    const char *name = pack_string(p, options->name);
    if (!object)
        return;
    object->public = (walsift_relation){
        .struct_size = sizeof object->public,
        .oid = options->oid,
        .schema = schema,
        .name = name,
        .identity = options->identity ? options->identity : WALSIFT_IDENTITY_DEFAULT,
        .column_count = count,
        .columns = pointers,
    };
    object->old_null_kinds[0] = null_kinds;
    object->old_null_kinds[1] = null_kinds + count;
    atomic_init(&object->references, 1);
    object->allocator = allocator_or_default(options->allocator);
    object->described_by = object->key_known_from = 0;
    object->facts_settled = object->identity_is_partial = false;
    if (count > 0 && columns[0].number == 0)
        walsift_relation_number_columns(&object->public, options->catalog, 0);
    walsift_relation_derive_flags(object, options->catalog);
}

walsift_status walsift_relation_new(const walsift_relation_options *options, const walsift_relation **out,
                                    walsift_error *error)
{
    *out = NULL;
    walsift_relation_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    if (!chosen.name)
        return FAIL(error, WALSIFT_ERR_USAGE, "a relation needs a name");
    if (chosen.identity > UINT8_MAX || !strchr("dinf", (int)chosen.identity))
        return FAIL(error, WALSIFT_ERR_USAGE, "%" PRIu32 " is not a replica identity", chosen.identity);
    if (chosen.column_count > MAX_COLUMNS)
        return FAIL(error, WALSIFT_ERR_LIMIT, "table \"%s\" has %" PRIu32 " columns; the limit is %d",
                    chosen.name, chosen.column_count, MAX_COLUMNS);
    for (uint32_t i = 0; i < chosen.column_count; i++) {
        walsift_column column;
        TRY(walsift_options_load(&column, sizeof column, chosen.columns ? chosen.columns[i] : NULL, error));
        TRY(walsift_options_check_flags(
            column.flags, WALSIFT_COLUMN_IDENTITY | WALSIFT_COLUMN_PARTIAL_KEY | FACT_FLAGS, error));
        TRY(walsift_options_check_flags(column.reserved, 0, error));
        if (!column.name)
            return FAIL(error, WALSIFT_ERR_USAGE, "column %" PRIu32 " of table \"%s\" has no name", i + 1,
                        chosen.name);
    }

    walsift_allocator allocator = allocator_or_default(chosen.allocator);
    pack p = { 0 };
    pack_relation(&p, &chosen);
    if (!pack_allocate(&p, &allocator))
        return FAIL_NOMEM(error);
    pack_relation(&p, &chosen);
    *out = (const void *)p.block;
    return WALSIFT_OK;
}

void walsift_relation_settle_facts(const walsift_event *event, const walsift_catalog *catalog)
{
    relation_object *object = (relation_object *)event->relation;
    object->described_by = event->xid;
    if (!object->facts_settled) {
        walsift_relation_number_columns(event->relation, catalog, event->xid);
        /* Older facts may have shown another key. */
        for (uint32_t i = 0; i < event->relation->column_count; i++)
            ((walsift_column *)event->relation->columns[i])->flags &= ~(uint32_t)WALSIFT_COLUMN_PARTIAL_KEY;
        walsift_relation_derive_flags(object, catalog);
        object->facts_settled = true;
    }
}

const walsift_relation *walsift_relation_retain(const walsift_relation *relation)
{
    if (relation)
        atomic_fetch_add_explicit(&((relation_object *)relation)->references, 1, memory_order_relaxed);
    return relation;
}

void walsift_relation_release(const walsift_relation *relation)
{
    relation_object *object = (relation_object *)relation;
    if (object && atomic_fetch_sub_explicit(&object->references, 1, memory_order_acq_rel) == 1)
        walsift_dealloc(&object->allocator, object);
}

/* Looks from `start` on, and then before it. */
static int32_t find_from(const walsift_relation *relation, const char *name, uint32_t start)
{
    for (uint32_t step = 0; step < relation->column_count; step++) {
        uint32_t i = start + step - (start + step < relation->column_count ? 0 : relation->column_count);
        if (strcmp(relation->columns[i]->name, name) == 0)
            return (int32_t)i;
    }
    return -1;
}

int32_t walsift_relation_find_column(const walsift_relation *relation, const char *name)
{
    return relation ? find_from(relation, name, 0) : -1;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool walsift_relation_same(const walsift_relation *a, const walsift_relation *b)
{
    if (a == b)
        return true;
    if (!a || !b || a->oid != b->oid || a->identity != b->identity || a->column_count != b->column_count ||
        !same_text(a->schema, b->schema) || !same_text(a->name, b->name))
        return false;
    for (uint32_t i = 0; i < a->column_count; i++) {
        const walsift_column *x = a->columns[i];
        const walsift_column *y = b->columns[i];
        if (x->flags != y->flags || x->type_oid != y->type_oid || x->typmod != y->typmod ||
            x->number != y->number || !same_text(x->name, y->name) ||
            !same_text(x->type_schema, y->type_schema) || !same_text(x->type_name, y->type_name))
            return false;
    }
    return true;
}

/* Either index is -1 where that side lacks the column. */
static uint32_t column_changes(const walsift_relation *before, int32_t old_index,
                               const walsift_relation *after, int32_t new_index)
{
    const walsift_column *old = old_index < 0 ? NULL : before->columns[old_index];
    const walsift_column *new = new_index < 0 ? NULL : after->columns[new_index];
    uint32_t changes = 0;
    if (old && new)
        changes =
            old->type_oid != new->type_oid || old->typmod != new->typmod ? WALSIFT_CHANGE_COLUMN_RETYPED : 0;
    else if (old || new)
        changes = old ? WALSIFT_CHANGE_COLUMN_DROPPED : WALSIFT_CHANGE_COLUMN_ADDED;

    uint32_t flipped = (old ? old->flags : 0) ^ (new ? new->flags : 0);
    bool stays_full =
        before && before->identity == WALSIFT_IDENTITY_FULL && after->identity == WALSIFT_IDENTITY_FULL;
    if ((flipped & (WALSIFT_COLUMN_IDENTITY | WALSIFT_COLUMN_PARTIAL_KEY)) && !stays_full)
        changes |= WALSIFT_CHANGE_IDENTITY;
    if (flipped & PRIMARY_KEY_FLAGS)
        changes |= WALSIFT_CHANGE_PRIMARY_KEY;
    return changes;
}

uint32_t walsift_relation_column_changes(const walsift_relation *before, const walsift_relation *after,
                                         const char *name)
{
    return column_changes(before, walsift_relation_find_column(before, name), after,
                          walsift_relation_find_column(after, name));
}

uint32_t walsift_relation_changes(const walsift_relation *before, const walsift_relation *after)
{
    if (!before)
        return WALSIFT_CHANGE_NEW;
    if (walsift_relation_same(before, after))
        return 0;
    uint32_t changes = 0;
    if (!same_text(before->schema, after->schema) || !same_text(before->name, after->name))
        changes |= WALSIFT_CHANGE_RENAMED;
    if (before->identity != after->identity)
        changes |= WALSIFT_CHANGE_IDENTITY;

    /* Columns mostly keep their order, so each search starts behind the last find. */
    int32_t furthest = -1;
    for (uint32_t i = 0; i < before->column_count; i++) {
        int32_t index = find_from(after, before->columns[i]->name, (uint32_t)(furthest + 1));
        changes |= column_changes(before, (int32_t)i, after, index);
        if (index >= 0 && index < furthest)
            changes |= WALSIFT_CHANGE_COLUMN_REORDERED;
        if (index > furthest)
            furthest = index;
    }
    for (uint32_t i = 0, start = 0; i < after->column_count; i++) {
        int32_t index = find_from(before, after->columns[i]->name, start);
        if (index < 0)
            changes |= column_changes(before, -1, after, (int32_t)i);
        else
            start = (uint32_t)index + 1;
    }
    return changes;
}

bool walsift_relation_was_altered(const walsift_relation *a, const walsift_relation *b)
{
    uint32_t changes = walsift_relation_changes(a, b) & ~(uint32_t)WALSIFT_CHANGE_PRIMARY_KEY;
    for (uint32_t i = 0; !changes && i < b->column_count; i++)
        changes =
            a->columns[i]->number && b->columns[i]->number && a->columns[i]->number != b->columns[i]->number;
    return changes != 0;
}

walsift_status walsift_relation_with_columns(const walsift_relation *table,
                                             const walsift_column *const *columns, uint32_t count,
                                             const walsift_allocator *allocator, const walsift_relation **out,
                                             walsift_error *error)
{
    walsift_relation_options options = { .struct_size = sizeof options,
                                         .oid = table->oid,
                                         .allocator = allocator,
                                         .schema = table->schema,
                                         .name = table->name,
                                         .identity = table->identity,
                                         .column_count = count,
                                         .columns = columns };
    TRY(walsift_relation_new(&options, out, error));
    uint32_t missing = 0;
    for (uint32_t i = 0, next = 0; i < table->column_count; i++) {
        int32_t index = find_from(*out, table->columns[i]->name, next);
        missing |= index < 0 ? table->columns[i]->flags : 0U;
        next = index < 0 ? next : (uint32_t)index + 1;
    }
    walsift_relation_mark_partial_keys(*out, missing);
    ((relation_object *)*out)->key_known_from = relation_key_known_from(table);
    return WALSIFT_OK;
}
