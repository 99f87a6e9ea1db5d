/* Columns and types by name, and the types that are not built in. */
#include "expr/bind.h"

#include "types/scan.h"
#include "types/string_types.h"

#include <stdio.h>

enum {
    LABEL_BYTES = 2 * MAX_NAME_BYTES
};

const sql_type walsift_type_unknown = {
    .name = "unknown", .display_name = "unknown", .category = 'X', .print = walsift_bytes_print
};

const sql_type walsift_type_opaque = { .name = "record",
                                       .display_name = "record",
                                       .category = CATEGORY_USER,
                                       .opaque = true,
                                       .read_text = walsift_bytes_borrow,
                                       .print = walsift_bytes_print };

/* Names that the server takes in a cast, but that no column of a user's table has. */
static const char pseudo_types[] =
    "_cstring _record any anyarray anycompatible anycompatiblearray anycompatiblemultirange "
    "anycompatiblenonarray "
    "anycompatiblerange anyelement anyenum anymultirange anynonarray anyrange cstring event_trigger "
    "fdw_handler "
    "index_am_handler internal language_handler record table_am_handler trigger tsm_handler void";
static const char system_columns[] = "cmax cmin ctid tableoid xmax xmin";

static user_type *intern_type(binding *b, const char *schema, const char *name)
{
    for (user_type *type = b->user_types; type; type = type->next)
        if (strcmp(type->name, name) == 0 && strcmp(type->schema, schema) == 0)
            return type;
    user_type *type = walsift_bind_alloc(b, sizeof *type);
    if (type) {
        *type = (user_type){ .schema = schema, .name = name, .next = b->user_types };
        b->user_types = type;
    }
    return type;
}

/* The facts of what lies under any domains and arrays; NULL if they are not known. */
static const walsift_type_facts *innermost_facts(const binding *b, uint32_t oid)
{
    const walsift_type_facts *facts = walsift_catalog_get_type(b->catalog, oid);
    for (int depth = 0; facts && depth < MAX_TYPE_DEPTH; depth++) {
        if (facts->kind != WALSIFT_TYPE_DOMAIN && facts->kind != WALSIFT_TYPE_ARRAY)
            return facts;
        facts = walsift_catalog_get_type(b->catalog, facts->base_oid);
    }
    return NULL;
}

/* An array's name starts with an underscore. */
static bool could_be_enum(const walsift_column *column)
{
    return column->type_name && !type_is_named_built_in(column) && column->type_name[0] != '_';
}

static bound_type unknown_type(binding *b, const walsift_column *column, const walsift_type_facts *facts)
{
    const walsift_type_facts *own = walsift_catalog_get_type(b->catalog, column->type_oid);
    const char *name = column->type_name ? column->type_name : own ? own->name : "of an unknown kind";
    user_type *user = intern_type(b, facts ? facts->schema : "", name);
    if (user && !user->unknown) {
        sql_type *made = walsift_bind_alloc_lasting(b, sizeof *made);
        if (made) {
            *made = walsift_type_opaque;
            made->name = made->display_name = walsift_bind_keep_text(b, name);
        }
        user->unknown = made;
    }
    return (bound_type){ b->status == WALSIFT_OK && user ? user->unknown : NULL, NULL };
}

bound_type walsift_bind_type_of(binding *b, const walsift_column *column)
{
    const sql_type *sql = walsift_type_resolve_column(&b->types, column);
    if (b->types.out_of_memory) {
        walsift_bind_check(b, FAIL_NOMEM(b->context.error), 0);
        return (bound_type){ 0 };
    }
    const walsift_type_facts *facts = innermost_facts(b, column->type_oid);
    /* An array of a domain over an array has arrays for its items, which no function expects. */
    if (sql && sql->element && sql->element->element)
        return unknown_type(b, column, facts);
    if (sql && facts && facts->kind == WALSIFT_TYPE_ENUM) {
        user_type *user = intern_type(b, facts->schema, facts->name);
        if (user && facts->label_count)
            user->facts = facts;
        return (bound_type){ sql, user };
    }
    if (sql)
        return (bound_type){ sql, NULL };
    if (facts || !could_be_enum(column))
        return unknown_type(b, column, facts);
    const user_type *newest = b->user_types;
    user_type *user = intern_type(b, column->type_schema, column->type_name);
    if (user && b->user_types != newest)
        user->assumed = true;
    return (bound_type){ &walsift_type_enum, user };
}

static bool qualifiers_match(const binding *b, const syntax *reference)
{
    return reference->count == 0 ||
           (reference->count <= 2 && strcmp(reference->last->text, b->relation->name) == 0 &&
            (reference->count == 1 || strcmp(reference->first->text, b->relation->schema) == 0));
}

/* A filter may name the table under a former name, or the partitioned table that it was written for. */
static bool names_the_table_otherwise(const binding *b, const syntax *reference)
{
    const walsift_table_facts *table = walsift_catalog_get_table(b->catalog, b->relation->oid);
    for (uint32_t i = 0; table && i <= table->ancestor_count; i++) {
        const walsift_table_facts *named =
            i ? walsift_catalog_get_table(b->catalog, table->ancestor_oids[i - 1]) : table;
        if (named &&
            walsift_catalog_table_has_name(b->catalog, named->oid,
                                           reference->count == 2 ? reference->first->text : named->schema,
                                           reference->last->text, b->named_at))
            return true;
    }
    return false;
}

/* Rows from before ADD COLUMN all have the value that the column was added with. */
static bound_node *bind_added_column(binding *b, const walsift_column_facts *facts, uint32_t offset)
{
    walsift_column column = walsift_catalog_stream_column(b->catalog, facts);
    bound_type type = walsift_bind_type_of(b, &column);
    if (facts->missing_is_unknown)
        return walsift_bind_fail(
            b, "42703", offset,
            "column \"%s\" is newer than this change, and the server no longer tells what older "
            "rows got; leave it out of the filter until these changes have passed, or make a new copy",
            facts->name);
    datum value = { 0 };
    type_context as_streamed = b->context;
    as_streamed.session = NULL;
    if (!type.sql ||
        (facts->missing_value &&
         !walsift_bind_check(
             b, type_read_text(type.sql, bytes_of(facts->missing_value), &value, &as_streamed), offset)))
        return NULL;
    bound_node *node = walsift_node_constant(b, type, facts->missing_value ? &value : NULL, offset);
    if (!node)
        return NULL;
    /* The server would compute with it for each row, and so fail only where a row gets that far. */
    node->late = b->uses_facts = true;
    walsift_bind_column_collation(b, node, &column);
    return b->status == WALSIFT_OK ? node : NULL;
}

bound_node *walsift_bind_column(binding *b, const syntax *reference)
{
    if (!qualifiers_match(b, reference) && !names_the_table_otherwise(b, reference))
        return walsift_bind_fail(b, "42P01", reference->offset, "missing FROM-clause entry for table \"%s\"",
                                 reference->last->text);
    const walsift_column_facts *added;
    int32_t index =
        walsift_catalog_resolve_column(b->catalog, b->relation, reference->text, b->named_at, &added);
    const walsift_column_facts *computed =
        index < 0 ? walsift_find_virtual_column(b, reference->text, added) : NULL;
    if (computed) {
        walsift_column column = walsift_catalog_stream_column(b->catalog, computed);
        return walsift_bind_virtual_column(b, computed, walsift_bind_type_of(b, &column), reference->offset);
    }
    if (added)
        return bind_added_column(b, added, reference->offset);
    if (index < 0 &&
        (walsift_word_listed(system_columns, reference->text) ||
         strcmp(reference->text, b->relation->name) == 0 ||
         (reference->count && walsift_word_listed("row_to_json to_json to_jsonb", reference->text))))
        return walsift_bind_fail(
            b, "0A000", reference->offset,
            "\"%s\" is not supported: the stream has neither system columns nor whole rows", reference->text);
    const walsift_column_facts *unsent =
        index < 0 ? walsift_catalog_find_column(b->catalog, b->relation->oid, reference->text) : NULL;
    if (unsent && (unsent->flags & WALSIFT_COLUMN_UNPUBLISHED))
        return walsift_bind_fail(
            b, "42703", reference->offset, "column \"%s\" of table \"%s.%s\" is not in the stream: %s",
            reference->text, b->relation->schema, b->relation->name,
            unsent->flags & WALSIFT_COLUMN_GENERATED
                ? "it is a generated column that the publications do not send; use its expression"
                : "the publication's column list leaves it out");
    if (index < 0)
        return walsift_bind_fail(b, "42703", reference->offset, "column \"%s\" does not exist",
                                 reference->text);
    bound_type type = walsift_bind_type_of(b, b->relation->columns[index]);
    bound_node *node = walsift_node_new(b, NODE_COLUMN, type, reference->offset, NULL, 0);
    if (!node)
        return NULL;
    node->reads_row = true;
    node->column.index = (uint32_t)index;
    node->column.stored = type.sql;
    walsift_bind_column_collation(b, node, b->relation->columns[index]);
    return b->status == WALSIFT_OK ? node : NULL;
}

static bound_type find_user_type(binding *b, const type_name *name)
{
    const walsift_type_facts *facts = walsift_catalog_find_type(b->catalog, name->schema, name->name);
    if (facts && facts->kind == WALSIFT_TYPE_DOMAIN) {
        walsift_bind_fail(b, "0A000", name->offset,
                          "a cast to the domain %s is not supported: its constraints are not known",
                          name->name);
        return (bound_type){ 0 };
    }
    if (facts)
        return walsift_bind_type_of(b, &(walsift_column){ .type_oid = facts->oid,
                                                          .type_schema = facts->schema,
                                                          .type_name = facts->name });
    for (uint32_t i = 0; i < b->relation->column_count; i++) {
        const walsift_column *column = b->relation->columns[i];
        if (column->type_name && strcmp(column->type_name, name->name) == 0 &&
            (!name->schema || (column->type_schema && strcmp(column->type_schema, name->schema) == 0)))
            return walsift_bind_type_of(b, column);
    }
    if (strncmp(name->name, "pg_", 3) == 0 || walsift_word_listed(pseudo_types, name->name))
        return (bound_type){ &walsift_type_opaque, NULL };
    walsift_bind_fail(b, "42704", name->offset,
                      "type \"%s\" does not exist, or is not among the catalog facts", name->name);
    return (bound_type){ 0 };
}

bound_type walsift_bind_type_name(binding *b, const type_name *name)
{
    bound_type type = { 0 };
    if (!name->schema || strcmp(name->schema, "pg_catalog") == 0)
        type.sql =
            strcmp(name->name, "unknown") == 0 ? &walsift_type_unknown : walsift_type_by_name(name->name);
    if (!type.sql)
        type = find_user_type(b, name);
    if (!type.sql)
        return type;
    if (name->typmod >= 0 && !type.sql->opaque && !scalar_of(type.sql)->apply_typmod)
        walsift_bind_fail(b, "42601", name->offset, "type modifier is not allowed for type \"%s\"",
                          name->name);
    if (name->array && !type.sql->element)
        type = array_of(type);
    if (!type.sql || is_sealed(scalar_of(type.sql)))
        walsift_bind_fail(b, "0A000", name->offset, "a cast to the type %s is not supported", name->name);
    return b->status == WALSIFT_OK ? type : (bound_type){ 0 };
}

const char *walsift_bind_type_label(binding *b, bound_type type)
{
    if (!type.user)
        return type.sql->display_name;
    char *label = walsift_bind_alloc(b, LABEL_BYTES);
    if (!label)
        return "";
    (void)snprintf(label, LABEL_BYTES, "%s%s", type.user->name, type.sql->element ? "[]" : "");
    return label;
}

void walsift_bind_note_enum(binding *b, bound_type type)
{
    if (!type.user || !type.user->assumed)
        return;
    type.user->assumed = false;
    walsift_bind_notice(b, "without catalog facts, the type %s.%s is taken for an enum", type.user->schema,
                        type.user->name);
}

const enum_order *walsift_bind_enum_order(binding *b, user_type *type, uint32_t offset)
{
    if (type->order)
        return type->order;
    const walsift_type_facts *facts = type->facts;
    if (!facts)
        return walsift_bind_fail(b, "0A000", offset,
                                 "ordering the type %s is not supported without its labels in the catalog "
                                 "facts; list the values with IN",
                                 type->name);
    enum_order *order =
        walsift_bind_alloc_lasting(b, sizeof *order + facts->label_count * sizeof order->labels[0]);
    if (!order)
        return NULL;
    order->type_name = walsift_bind_keep_text(b, type->name);
    order->count = facts->label_count;
    for (uint32_t i = 0; i < order->count; i++)
        order->labels[i] =
            (walsift_bytes){ walsift_bind_keep_text(b, facts->labels[i]), strlen(facts->labels[i]) };
    b->uses_facts = b->uses_labels = true;
    type->order = order;
    return order;
}
