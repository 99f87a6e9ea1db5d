#include "pq/client/binary_mode.h"

static walsift_status check_column(client_context *context, const char *schema, const char *table,
                                   const char *column, uint32_t type_oid, walsift_error *error)
{
    if (walsift_value_can_print_binary(context->catalog, type_oid))
        return WALSIFT_OK;
    const walsift_type_facts *type = walsift_catalog_get_type(context->catalog, type_oid);
    context->options.flags &= ~(uint32_t)WALSIFT_CLIENT_BINARY;
    return FAIL_SQL(
        error, WALSIFT_ERR_RETRY, "0A000",
        "column \"%s\" of table \"%s.%s\" has a type%s%s%s that cannot be printed from its binary "
        "form, so all values come as text",
        column, schema, table, type ? ", " : "", type ? type->name : "", type ? "," : "");
}

void walsift_binary_check_catalog(client_context *context)
{
    const walsift_catalog *catalog = context->catalog;
    for (const walsift_table_facts *table = NULL;
         binary_must_print(context) && (table = walsift_catalog_next_table(catalog, table)) != NULL;) {
        if (!(table->flags & WALSIFT_TABLE_PUBLISHED) || !walsift_stream_covers(context->stream, table))
            continue;
        for (const walsift_column_facts *column = NULL;
             binary_must_print(context) &&
             (column = walsift_catalog_next_column(catalog, table->oid, column)) != NULL;) {
            walsift_error news;
            if (!(column->flags & WALSIFT_COLUMN_UNPUBLISHED) &&
                check_column(context, table->schema, table->name, column->name, column->type_oid, &news) !=
                    WALSIFT_OK)
                walsift_notify(context->notices, "", "%s", news.message);
        }
    }
}

walsift_status walsift_binary_check_relation(client_context *context, const walsift_relation *relation,
                                             walsift_error *error)
{
    for (uint32_t i = 0; i < relation->column_count; i++)
        TRY(check_column(context, relation->schema, relation->name, relation->columns[i]->name,
                         relation->columns[i]->type_oid, error));
    return WALSIFT_OK;
}
