#include "pq/catalog/facts.h"

#include "pq/catalog/coverage.h"

enum {
    FIRST_WITH_GENERATED = 18
};

result_row walsift_facts_next_object(result_row row)
{
    uint32_t oid = row_u32(row, NULL);
    while (row_text(row, NULL) && row_u32(row, NULL) == oid)
        row.index++;
    return row;
}

bool walsift_facts_is_sent(const session *s, result_row column)
{
    const char *list = row_text(column, "listed");
    char generated = *row_string(column, "attgenerated");
    if (!row_text(column, "attname") ||
        (generated && (generated != 's' || session_major_version(s) < FIRST_WITH_GENERATED)))
        return false;
    return list ? list_has_number(list, row_u32(column, "attnum"))
                : !generated || row_bool(column, "with_generated");
}

/* Attaching and detaching alter every column, so the oldest column is no older than that, and differs from
 * the table. */
static uint32_t add_column_xids(buffer *xids, result_row row, int end)
{
    uint32_t oldest = 0;
    bool all_altered = true;
    for (; row.index < end && row_text(row, "attnum"); row.index++) {
        uint32_t xid = row_u32(row, "altered");
        buffer_add(xids, &xid, sizeof xid);
        if (!row_text(row, "attname"))
            continue;
        all_altered &= row_u32(row, "xmin") != row_u32(row, "created");
        oldest = !oldest || walsift_xid_precedes(xid, oldest) ? xid : oldest;
    }
    return all_altered ? oldest : 0;
}

/* `list` may be NULL. Returns how many it has. */
static uint32_t add_listed_numbers(buffer *numbers, const char *list)
{
    uint32_t count = 0;
    for (; list; list = strchr(list + 1, ' '), count++)
        buffer_add(numbers, &(uint32_t){ (uint32_t)strtoul(list, NULL, 10) }, sizeof(uint32_t));
    return count;
}

/* A publication that is about to be derived can take any table, so the specs are tried as if it had all. */
static bool is_published(const client_context *context, result_row row)
{
    return row_bool(row, "published") || (row_bool(row, "could_be_published") &&
                                          (context->options.flags & WALSIFT_CLIENT_CREATE_PUBLICATION));
}

/* That of a locked table could not be read, so it stays as it was. */
static const char *derived_filter(const client_context *context, result_row row)
{
    const walsift_table_facts *before = walsift_catalog_get_table(context->catalog, row_u32(row, "oid"));
    return before && row_bool(row, "is_locked") ? before->derived_filter : row_text(row, "derived_filter");
}

static walsift_status store_table(const client_context *context, result_row row, int end,
                                  walsift_error *error)
{
    buffer numbers = { .allocator = &context->endpoint.allocator };
    /* A synchronous standby cannot see the table that a waiting commit has made, and must not stop for it. */
    bool named_alone = row_bool(row, "named_alone") || context->server->is_synchronous;
    walsift_table_facts table = {
        .struct_size = sizeof table,
        .oid = row_u32(row, "oid"),
        .schema = row_text(row, "nspname"),
        .name = row_text(row, "relname"),
        .flags = (is_published(context, row) ? WALSIFT_TABLE_PUBLISHED : 0U) |
                 (row_bool(row, "partitioned") ? WALSIFT_TABLE_PARTITIONED : 0U) |
                 (row_bool(row, "omits_removals") ? WALSIFT_TABLE_OMITS_REMOVALS : 0U) |
                 (row_bool(row, "omits_rows") ? WALSIFT_TABLE_OMITS_ROWS : 0U) |
                 (row_bool(row, "is_unlogged_root") ? WALSIFT_TABLE_UNLOGGED_ROOT : 0U) |
                 (row_bool(row, "is_derived_root") ? WALSIFT_TABLE_DERIVED_ROOT : 0U) |
                 (named_alone ? WALSIFT_TABLE_NAMED_ALONE : 0U),
        .identity = (unsigned char)*row_string(row, "relreplident"),
        .detach_xid = add_column_xids(&numbers, row, end),
        .derived_publication = row_text(row, "derived_publication"),
        .derived_filter = derived_filter(context, row),
        .derived_actions = row_u32(row, "derived_actions"),
        .key_xid = row_u32(row, "key_xid"),
        .unfinished_xid = row_u32(row, "unfinished_xid"),
    };
    table.column_xid_count = (uint32_t)(numbers.size / sizeof(uint32_t));
    table.ancestor_count = add_listed_numbers(&numbers, row_text(row, "ancestors"));
    table.hash_key_count = add_listed_numbers(&numbers, row_text(row, "hash_key"));
    if (numbers.data && !numbers.failed) {
        table.column_xids = (const void *)numbers.data;
        table.ancestor_oids = table.column_xids + table.column_xid_count;
        table.hash_key_types = table.ancestor_oids + table.ancestor_count;
    }
    walsift_status status =
        numbers.failed ? FAIL_NOMEM(error) : walsift_catalog_set_table(context->catalog, &table, error);
    walsift_buffer_free(&numbers);
    return status;
}

static uint32_t column_flags(const session *s, result_row row)
{
    uint32_t key = row_bool(row, "key_deferred") ? WALSIFT_COLUMN_DEFERRABLE_KEY : WALSIFT_COLUMN_PRIMARY_KEY;
    return (row_text(row, "key_position") ? key : 0U) |
           (row_bool(row, "in_identity") ? WALSIFT_COLUMN_IDENTITY : 0U) |
           (*row_string(row, "attgenerated") ? WALSIFT_COLUMN_GENERATED : 0U) |
           (*row_string(row, "attgenerated") == 'v' ? WALSIFT_COLUMN_VIRTUAL : 0U) |
           (row_bool(row, "omitted") ? WALSIFT_COLUMN_PARTITION_OMITS : 0U) |
           (row_bool(row, "in_partition_key") ? WALSIFT_COLUMN_PARTITION_KEY : 0U) |
           (walsift_facts_is_sent(s, row) ? 0U : WALSIFT_COLUMN_UNPUBLISHED);
}

static walsift_status store_columns(walsift_catalog *catalog, const session *s, result_row row, int end,
                                    walsift_error *error)
{
    for (; row.index < end; row.index++) {
        if (!row_text(row, "attname"))
            continue;
        walsift_column_facts column = {
            .struct_size = sizeof column,
            .table_oid = row_u32(row, "oid"),
            .name = row_text(row, "attname"),
            .type_oid = row_u32(row, "atttypid"),
            .collation_oid = row_u32(row, "attcollation"),
            .flags = column_flags(s, row),
            .number = row_u32(row, "attnum"),
            .default_expression = row_text(row, "default_expression"),
            .not_null = row_bool(row, "attnotnull"),
            .key_position = row_u32(row, "key_position"),
            .missing_value = row_text(row, "missing"),
            .missing_is_unknown = row_bool(row, "missing_is_unknown"),
            .typmod = (int32_t)row_u32(row, "atttypmod"),
        };
        TRY(walsift_catalog_set_column(catalog, &column, error));
    }
    return WALSIFT_OK;
}

static walsift_status store_type(walsift_catalog *catalog, result_row row, const walsift_allocator *allocator,
                                 walsift_error *error)
{
    size_t most = (size_t)(walsift_facts_next_object(row).index - row.index);
    const char **names = walsift_alloc_zeroed(allocator, most, sizeof *names + 2 * sizeof(uint32_t));
    if (!names)
        return FAIL_NOMEM(error);
    uint32_t *oids = (void *)(names + most), *collations = oids + most, count = 0;
    walsift_type_facts type = {
        .struct_size = sizeof type,
        .oid = row_u32(row, "oid"),
        .schema = row_text(row, "nspname"),
        .name = row_text(row, "typname"),
        .kind = (unsigned char)*row_string(row, "kind"),
        .base_oid = row_u32(row, "base"),
        .base_typmod = (int32_t)row_u32(row, "typtypmod"),
        .extension = row_text(row, "extname"),
        .flags = (row_bool(row, "text_only") ? WALSIFT_TYPE_TEXT_ONLY : 0U) |
                 (row_bool(row, "own_order") ? WALSIFT_TYPE_OWN_ORDER : 0U),
    };
    /* A part is a label of an enum, or a field of a composite type. */
    for (; count < most && row_text(row, "part"); row.index++) {
        oids[count] = row_u32(row, "part_oid");
        collations[count] = row_u32(row, "part_collation");
        names[count++] = row_text(row, "part");
    }
    if (type.kind == WALSIFT_TYPE_COMPOSITE) {
        type.field_count = count;
        type.field_types = oids;
        type.field_collations = collations;
        type.field_names = names;
    } else {
        type.label_count = count;
        type.label_oids = oids;
        type.labels = names;
    }
    walsift_status status = walsift_catalog_set_type(catalog, &type, error);
    walsift_dealloc(allocator, names);
    return status;
}

static walsift_status store_collation(walsift_catalog *catalog, result_row row, walsift_error *error)
{

    walsift_collation_facts collation = {
        .struct_size = sizeof collation,
        .oid = row_u32(row, "oid"),
        .name = row_text(row, "name"),
        .provider = (unsigned char)*row_string(row, "provider"),
        .nondeterministic = !row_bool(row, "deterministic"),
        .collate = row_text(row, "lc_collate"),
        .ctype = row_text(row, "lc_ctype"),
        .version = row_text(row, "version"),
        .rules = row_text(row, "rules"),
    };
    return walsift_catalog_set_collation(catalog, &collation, error);
}

static walsift_status store_types(const client_context *context, const session *s, facts_read *read,
                                  walsift_error *error)
{
    for (result_row row = session_row(s, read->first + FACTS_OF_TYPES); row_text(row, NULL);
         row = walsift_facts_next_object(row)) {
        if (walsift_objects_is_newer(context->objects, row_u32(row, NULL), read))
            continue;
        if (!walsift_objects_note_read(context->objects, row_u32(row, NULL), read))
            return FAIL_NOMEM(error);
        TRY(store_type(context->catalog, row, &s->endpoint->allocator, error));
    }
    for (result_row row = session_row(s, read->first + FACTS_OF_COLLATIONS); row_text(row, NULL); row.index++)
        TRY(store_collation(context->catalog, row, error));
    return WALSIFT_OK;
}

static walsift_status store_tables(const client_context *context, const session *s, facts_read *read,
                                   buffer *unpublished, walsift_error *error)
{
    for (result_row row = session_row(s, read->first), next; row_text(row, NULL); row = next) {
        uint32_t oid = row_u32(row, NULL);
        next = walsift_facts_next_object(row);
        if (walsift_objects_is_newer(context->objects, oid, read))
            continue;
        read->was_overtaken |= row_bool(row, "is_locked");
        if (!is_published(context, row))
            walsift_coverage_note_unpublished(context, oid, unpublished);
        if (!walsift_objects_note_read(context->objects, oid, read))
            return FAIL_NOMEM(error);
        TRY(store_table(context, row, next.index, error));
        TRY(store_columns(context->catalog, s, row, next.index, error));
    }
    return WALSIFT_OK;
}

walsift_status walsift_facts_store(const client_context *context, const session *s, facts_read *read,
                                   walsift_error *error)
{
    buffer unpublished = session_new_command(s);
    walsift_objects_begin_store(context->objects, read);
    TRY(store_types(context, s, read, error));
    walsift_status status = store_tables(context, s, read, &unpublished, error);
    if (status == WALSIFT_OK)
        status = walsift_coverage_report(context, read, &unpublished, error);
    walsift_buffer_free(&unpublished);
    return status;
}
