#include "key.h"

#include "../common/failure.h"

/* FNV-1a, whose low bits are weak, and then the finalizer of SplitMix64. */
static uint64_t hash_text(walsift_bytes text)
{
    uint64_t hash = UINT64_C(0xCBF29CE484222325);
    for (size_t i = 0; i < text.size; i++)
        hash = (hash ^ (unsigned char)text.data[i]) * UINT64_C(0x100000001B3);
    hash = (hash ^ hash >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    hash = (hash ^ hash >> 27) * UINT64_C(0x94D049BB133111EB);
    return hash ^ hash >> 31;
}

walsift_status key_partition(walsift_value_reader *reader, const walsift_event *change, uint32_t partitions,
                             uint32_t *out, walsift_error *error)
{
    const walsift_relation *table = change->relation;
    const walsift_value *row = change->new_values ? change->new_values : change->old_values;
    /* A sum, so that neither the order of the columns nor their names matter. */
    uint64_t sum = 0;
    walsift_value_reader_reset(reader);
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (!walsift_column_is_key(table->columns[i], WALSIFT_KEY_ANY_PRIMARY))
            continue;
        /* A key that is stored out of line and did not change stands only in the old row. */
        const walsift_value *value =
            row[i].kind == WALSIFT_VALUE_UNCHANGED && change->old_values ? &change->old_values[i] : &row[i];
        /* A row from before the key was added can hold a NULL, which counts as empty. */
        walsift_bytes text = { 0 };
        walsift_status status = walsift_value_text(reader, table->columns[i], value, &text, error);
        if (status < 0)
            return status;
        if (status == WALSIFT_IS_UNCHANGED || status == WALSIFT_IS_NOT_SENT)
            return fail(error, WALSIFT_ERR_NOT_SENT,
                        "the server did not send the key column \"%s\" of table \"%s.%s\"",
                        table->columns[i]->name, table->schema, table->name);
        sum += hash_text(text);
    }
    *out = (uint32_t)(sum % partitions);
    return WALSIFT_OK;
}
