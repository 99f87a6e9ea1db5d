/*
 * The server repeats a Relation after every ANALYZE. Only a change in the facts is worth binding routes
 * again.
 */
#include "base/catalog.h"
#include "match/matcher.h"
#include "pgoutput/relation.h"

enum {
    /* Of domains, arrays and fields. It bounds a walk through facts that form a loop. */
    DEEPEST_TYPE = 32
};

static void describe_text(buffer *out, const char *text)
{
    buffer_add_string(out, text ? text : "");
}

static void describe_collation(buffer *out, const walsift_collation_facts *collation)
{
    buffer_add_u8(out, collation != NULL);
    if (!collation)
        return;
    buffer_add_u32(out, collation->provider);
    buffer_add_u32(out, collation->nondeterministic);
    describe_text(out, collation->name);
    describe_text(out, collation->collate);
    describe_text(out, collation->ctype);
    describe_text(out, collation->version);
}

static void describe_type(buffer *out, const walsift_catalog *catalog, uint32_t oid, int depth)
{
    const walsift_type_facts *type = walsift_catalog_get_type(catalog, oid);
    for (; type && depth < DEEPEST_TYPE; depth++) {
        buffer_add_u32(out, type->field_count);
        for (uint32_t i = 0; i < type->field_count; i++) {
            buffer_add_u32(out, type->field_types[i]);
            describe_text(out, type->field_names[i]);
            describe_type(out, catalog, type->field_types[i], depth + 1);
        }
        buffer_add_u32(out, type->kind);
        buffer_add_u32(out, type->base_oid);
        buffer_add_u32(out, type->label_count);
        describe_text(out, type->name);
        for (uint32_t i = 0; i < type->label_count; i++)
            describe_text(out, type->labels[i]);
        type = walsift_catalog_get_type(catalog, type->base_oid);
    }
}

void walsift_describe_facts(buffer *out, const walsift_catalog *catalog, const walsift_relation *relation)
{
    buffer_clear(out);
    const walsift_table_facts *table = walsift_catalog_get_table(catalog, relation->oid);
    uint32_t count;
    const uint32_t *ancestors =
        walsift_catalog_ancestors(catalog, relation->oid, relation_xid(relation), &count);
    buffer_add_u8(out, walsift_lineage_is_unknown(catalog, relation->oid, relation_xid(relation)));
    buffer_add_u32(out, table ? count + 1 : 0);
    buffer_add_u32(out, table ? table->flags : 0);
    for (uint32_t i = 0; i < count; i++) {
        const walsift_table_facts *ancestor = walsift_catalog_get_table(catalog, ancestors[i]);
        buffer_add_u32(out, ancestors[i]);
        describe_text(out, ancestor ? ancestor->schema : NULL);
        describe_text(out, ancestor ? ancestor->name : NULL);
    }
    describe_text(out, table ? table->schema : NULL);
    describe_text(out, table ? table->name : NULL);
    const walsift_database_facts *database = walsift_catalog_get_database(catalog);
    describe_text(out, database ? database->time_zone : NULL);
    describe_collation(out, walsift_catalog_get_collation(catalog, WALSIFT_DEFAULT_COLLATION_OID));
    for (uint32_t i = 0; i < relation->column_count; i++) {
        uint32_t collation = walsift_catalog_column_collation(catalog, relation, relation->columns[i]);
        describe_collation(out, walsift_catalog_get_collation(catalog, collation));
        describe_type(out, catalog, relation->columns[i]->type_oid, 0);
    }
}
