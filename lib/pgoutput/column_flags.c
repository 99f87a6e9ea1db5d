/* Works out which columns of a relation are its keys, from the stream and the facts. */
#include "base/catalog.h"
#include "pgoutput/relation.h"

static void clear_flags(const walsift_relation *relation, uint32_t flags)
{
    for (uint32_t i = 0; i < relation->column_count; i++)
        ((walsift_column *)relation->columns[i])->flags &= ~flags;
}

void walsift_relation_mark_partial_keys(const walsift_relation *relation, uint32_t missing)
{
    for (uint32_t i = 0; i < relation->column_count; i++) {
        walsift_column *column = (walsift_column *)relation->columns[i];
        if (missing & column->flags & WALSIFT_COLUMN_IDENTITY && relation->identity != WALSIFT_IDENTITY_FULL)
            column->flags |= WALSIFT_COLUMN_PARTIAL_KEY;
        if ((missing & PRIMARY_KEY_FLAGS) ||
            (relation->identity == WALSIFT_IDENTITY_DEFAULT && (column->flags & WALSIFT_COLUMN_PARTIAL_KEY)))
            column->flags &= ~(uint32_t)PRIMARY_KEY_FLAGS;
        column->flags &= ~(missing & WALSIFT_COLUMN_PARTITION_KEY);
    }
}

static bool has_column(const walsift_relation *relation, const walsift_column_facts *facts)
{
    for (uint32_t i = 0; facts->number && i < relation->column_count; i++) {
        if (relation->columns[i]->number == facts->number)
            return true;
    }
    return walsift_relation_find_column(relation, facts->name) >= 0;
}

/* The flags of the keys that have a column which the stream leaves out. `causes` selects among those columns,
 * unless it is 0. */
static uint32_t flags_not_sent(const walsift_relation *relation, const walsift_catalog *catalog,
                               uint32_t causes)
{
    uint32_t keys = PRIMARY_KEY_FLAGS | WALSIFT_COLUMN_PARTITION_KEY, flags = 0;
    const walsift_table_facts *table = walsift_catalog_get_table(catalog, relation->oid);
    if (table && table->identity == WALSIFT_IDENTITY_INDEX && relation->identity == WALSIFT_IDENTITY_INDEX)
        keys |= WALSIFT_COLUMN_IDENTITY;
    for (const walsift_column_facts *facts = NULL;
         (facts = walsift_catalog_next_column(catalog, relation->oid, facts)) != NULL;) {
        if ((facts->flags & keys) && (!causes || (facts->flags & causes)) && !has_column(relation, facts))
            flags |= facts->flags & keys;
    }
    bool is_identity = relation->identity == WALSIFT_IDENTITY_DEFAULT && (flags & WALSIFT_COLUMN_PRIMARY_KEY);
    return flags | (is_identity ? WALSIFT_COLUMN_IDENTITY : 0U);
}

/* Whether the facts' primary key is the one that the stream names, though perhaps only in part. */
static bool covers_identity(const walsift_relation *relation, const walsift_catalog *catalog)
{
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        const walsift_column_facts *facts =
            column->flags & WALSIFT_COLUMN_IDENTITY
                ? walsift_catalog_describe_column(catalog, relation->oid, column)
                : NULL;
        if ((column->flags & WALSIFT_COLUMN_IDENTITY) &&
            !(facts && (facts->flags & WALSIFT_COLUMN_PRIMARY_KEY)))
            return false;
    }
    return true;
}

/* A new type makes the server build the same key again. */
static bool key_was_retyped(const walsift_relation *relation, const walsift_catalog *catalog)
{
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        const walsift_column_facts *now = walsift_catalog_find_column(catalog, relation->oid, column->name);
        if (now && (now->flags & PRIMARY_KEY_FLAGS) &&
            (now->type_oid != column->type_oid || now->typmod != column->typmod))
            return true;
    }
    return false;
}

static void check_keys(relation_object *object, const walsift_catalog *catalog)
{
    const walsift_relation *relation = &object->public;
    const walsift_table_facts *table = walsift_catalog_get_table(catalog, relation->oid);
    uint32_t xid = object->described_by;
    bool key_is_newer = table && table->key_xid && xid && xid_may_be_earlier(xid, table->key_xid) &&
                        !key_was_retyped(relation, catalog);
    bool is_named = walsift_relation_names_primary_key(relation);
    if (key_is_newer && !is_named) {
        clear_flags(relation, PRIMARY_KEY_FLAGS);
        object->key_known_from = table->unfinished_xid ? table->unfinished_xid : table->key_xid + 1;
    }
    /* The server refuses updates and deletes if a column list cuts the identity, but not if it is generated.
     */
    object->identity_is_partial =
        flags_not_sent(relation, catalog, WALSIFT_COLUMN_GENERATED) & WALSIFT_COLUMN_IDENTITY;
    /* Of a key that the stream names, a column may be absent only because it belongs to a later key. */
    bool is_same_key = xid && !key_is_newer && covers_identity(relation, catalog);
    uint32_t missing =
        flags_not_sent(relation, catalog, WALSIFT_COLUMN_GENERATED | WALSIFT_COLUMN_UNPUBLISHED);
    if (is_named ? is_same_key : table != NULL)
        missing |= flags_not_sent(relation, catalog, 0) & (is_named ? UINT32_MAX : PRIMARY_KEY_FLAGS);
    walsift_relation_mark_partial_keys(relation, missing);
}

bool walsift_relation_names_primary_key(const walsift_relation *relation)
{
    for (uint32_t i = 0; i < relation->column_count && relation->identity == WALSIFT_IDENTITY_DEFAULT; i++) {
        if (relation->columns[i]->flags & WALSIFT_COLUMN_IDENTITY)
            return true;
    }
    return false;
}

void walsift_relation_derive_flags(relation_object *object, const walsift_catalog *catalog)
{
    const walsift_relation *relation = &object->public;
    for (uint32_t i = 0; i < relation->column_count; i++) {
        walsift_column *column = (walsift_column *)relation->columns[i];
        const walsift_column_facts *facts = walsift_catalog_describe_column(catalog, relation->oid, column);
        if (facts)
            column->flags = (column->flags & ~(uint32_t)FACT_FLAGS) | (facts->flags & FACT_FLAGS);
        object->old_null_kinds[0][i] =
            column->flags & WALSIFT_COLUMN_PARTITION_OMITS ? WALSIFT_VALUE_NOT_SENT : WALSIFT_VALUE_NULL;
        /* The columns of a key are never NULL, so a null marker in a key always means "not sent". */
        object->old_null_kinds[1][i] = WALSIFT_VALUE_NOT_SENT;
    }

    /* Under the default identity the stream names the primary key, and it is never out of date. */
    bool stream_names_key = walsift_relation_names_primary_key(relation);
    for (uint32_t i = 0; i < relation->column_count && stream_names_key; i++) {
        walsift_column *column = (walsift_column *)relation->columns[i];
        column->flags &= ~(uint32_t)PRIMARY_KEY_FLAGS;
        if (column->flags & WALSIFT_COLUMN_IDENTITY)
            column->flags |= WALSIFT_COLUMN_PRIMARY_KEY;
    }
    check_keys(object, catalog);
}
