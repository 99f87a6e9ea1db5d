/* Whether we can hash the arguments of a call as the server would. */
#include "expr/bind.h"

#include "types/server_hash.h"

/* The type whose operator class hashes this one. */
static uint32_t hashed_as(const sql_type *type)
{
    return type->element              ? OID_ANYARRAY
           : type->oid == OID_VARCHAR ? OID_TEXT
           : type->oid == OID_CIDR    ? OID_INET
                                      : type->oid;
}

static void check_partition_key(binding *b, const bound_node *call)
{
    const bound_node *oid = walsift_fold(b, call->operands[0]);
    const walsift_table_facts *table =
        oid && oid->kind == NODE_CONSTANT && !oid->is_null
            ? walsift_catalog_get_table(b->catalog, (uint32_t)oid->value.integer)
            : NULL;
    bool fits = table && table->hash_key_count == call->count - FIRST_PARTITION_KEY;
    for (uint32_t i = 0; fits && i < table->hash_key_count; i++)
        fits = table->hash_key_types[i] == hashed_as(call->operands[FIRST_PARTITION_KEY + i]->type.sql);
    if (!fits)
        walsift_bind_fail(b, "0A000", call->offset,
                          PARTITION_TEST_NAME
                          " is not supported here: it needs the OID of a published table that is "
                          "partitioned by hash with the default operator classes, and values "
                          "of that key's types");
}

bound_node *walsift_bind_hash(binding *b, bound_node *call)
{
    bool of_partition = strcmp(call->call->function->name, PARTITION_TEST_NAME) == 0;
    for (uint32_t i = 0; i < call->count; i++) {
        bound_node *value = call->operands[i];
        if (!walsift_type_has_server_hash(value->type.sql))
            return walsift_bind_fail(b, "0A000", value->offset, "hashing the type %s is not supported",
                                     walsift_bind_type_label(b, value->type));
        /* A partition key has its own collation, which is deterministic if the facts list the key. */
        if (value->type.sql->collatable)
            walsift_require_collation(b, call,
                                      FUNCTION_NEEDS_UTF8 | (of_partition ? 0 : FUNCTION_MATCHES_TEXT));
    }
    if (of_partition)
        check_partition_key(b, call);
    return b->status == WALSIFT_OK ? call : NULL;
}
