#include "pq/poll/table_stamp.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    VERSION = 2,
    MEMBERSHIP_AT = 1,
    FILE_AT = 9,
    TOAST_AT = 13,
    LABEL_AT = 17,
    NEWEST_LABEL_AT = 21,
    COUNT_AT = 25,
    COLUMNS_AT = 29,
    COLUMN_BYTES = 16,
    FIRST_VERSION_COLUMNS_AT = 21
};

typedef struct {
    uint32_t name, type, xmin, collation;
} stamped_column;

static uint64_t hash_number(uint64_t hash, int64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    return hash_text(hash, text);
}

/* A label that was added since changes no row, so only those up to `limit` count. */
static uint64_t hash_labels(const char *labels, uint32_t limit, uint32_t *newest)
{
    uint64_t sum = 0;
    for (char *end; labels && *labels; labels = end) {
        uint32_t oid = (uint32_t)strtoul(labels, &end, 10);
        uint32_t xmin = (uint32_t)strtoul(end, &end, 10);
        if (end == labels)
            break;
        sum += oid <= limit ? hash_number(hash_number(EMPTY_HASH, oid), xmin) : 0;
        *newest = oid > *newest ? oid : *newest;
    }
    return sum;
}

/* Without a rewrite, a new modifier leaves every value as it was, and so does a change between varchar and
 * text. */
static stamped_column stamp_column(const published_table *table, uint32_t index, uint32_t flags,
                                   uint32_t label_limit, uint32_t *newest_label)
{
    const walsift_column *column = table->relation->columns[index];
    const published_column *more = &table->columns[index];
    bool is_cheap = flags & WALSIFT_STREAM_CHEAP_MIGRATIONS;
    uint64_t type =
        hash_number(EMPTY_HASH, is_cheap && column->type_oid == WALSIFT_OID_VARCHAR ? WALSIFT_OID_TEXT
                                                                                    : column->type_oid);
    type = hash_text(hash_text(hash_number(type, is_cheap ? -1 : column->typmod), more->money_form),
                     more->fields);
    return (stamped_column){ fold_hash(hash_text(EMPTY_HASH, column->name)),
                             fold_hash(type + hash_labels(more->labels, label_limit, newest_label)),
                             more->xmin, more->collation };
}

void walsift_stamp_write(const published_table *table, uint32_t flags, buffer *out)
{
    buffer_clear(out);
    size_t size = COLUMNS_AT + (size_t)table->highest_number * COLUMN_BYTES;
    char *stamp = buffer_reserve(out, size);
    if (!stamp)
        return;
    memset(stamp, 0, out->size = size);
    uint32_t newest_label = 0;
    for (uint32_t i = 0; i < table->relation->column_count; i++) {
        stamped_column column = stamp_column(table, i, flags, UINT32_MAX, &newest_label);
        const uint32_t fields[] = { column.name, column.type, column.xmin, column.collation };
        for (size_t k = 0; k < COUNT_OF(fields); k++)
            store_u32(stamp + COLUMNS_AT + (size_t)(table->relation->columns[i]->number - 1) * COLUMN_BYTES +
                          k * sizeof *fields,
                      fields[k]);
    }
    stamp[0] = VERSION;
    store_u64(stamp + MEMBERSHIP_AT, table->membership ^ table->specs);
    store_u32(stamp + FILE_AT, table->file);
    store_u32(stamp + TOAST_AT, table->toast);
    store_u32(stamp + LABEL_AT, table->label);
    store_u32(stamp + NEWEST_LABEL_AT, newest_label);
    store_u32(stamp + COUNT_AT, table->highest_number);
    bool needs_bounds = flags & (WALSIFT_STREAM_RANGE_RESETS | WALSIFT_STREAM_SCHEMA_CHANGES);
    for (const published_partition *p = table->partitions;
         table->partition_count && p < table->partitions + table->partition_count; p++) {
        buffer_add_u32(out, p->oid);
        buffer_add_u32(out, p->file);
        buffer_add_u32(out, p->ties);
        buffer_add_string(out, needs_bounds ? p->bounds : "");
    }
}

void walsift_stamp_clear_label(buffer *stamp)
{
    if (stamp->size >= LABEL_AT + sizeof(uint32_t))
        store_u32(stamp->data + LABEL_AT, 0);
}

void walsift_stamp_mark_for_repeat(buffer *stamp)
{
    if (stamp->size >= FILE_AT)
        store_u64(stamp->data + MEMBERSHIP_AT, ~load_u64(stamp->data + MEMBERSHIP_AT));
}

bool walsift_stamp_is_for_repeat(walsift_bytes stamp, const published_table *table)
{
    return stamp.size >= FILE_AT &&
           load_u64(stamp.data + MEMBERSHIP_AT) == ~(table->membership ^ table->specs);
}

bool walsift_stamp_has_membership(walsift_bytes stamp, const published_table *table)
{
    return stamp.size >= FILE_AT &&
           load_u64(stamp.data + MEMBERSHIP_AT) == (table->membership ^ table->specs);
}

static uint32_t field(walsift_bytes stamp, size_t offset)
{
    return offset + sizeof(uint32_t) <= stamp.size ? load_u32(stamp.data + offset) : 0;
}

static uint32_t number_count(walsift_bytes stamp)
{
    uint32_t count = field(stamp, COUNT_AT);
    return stamp.size >= COLUMNS_AT && *stamp.data == VERSION &&
                   count <= (stamp.size - COLUMNS_AT) / COLUMN_BYTES
               ? count
               : 0;
}

static stamped_column column_at(walsift_bytes stamp, uint32_t number)
{
    size_t at = COLUMNS_AT + (size_t)(number - 1) * COLUMN_BYTES;
    if (number > number_count(stamp))
        return (stamped_column){ 0 };
    return (stamped_column){ field(stamp, at), field(stamp, at + 4), field(stamp, at + 8),
                             field(stamp, at + 12) };
}

cursor walsift_stamp_partitions(walsift_bytes stamp)
{
    size_t start = COLUMNS_AT + (size_t)number_count(stamp) * COLUMN_BYTES;
    return start <= stamp.size && *stamp.data == VERSION ? cursor_over(stamp.data + start, stamp.size - start)
                                                         : cursor_over("", 0);
}

published_partition walsift_stamp_next_partition(cursor *partitions)
{
    published_partition p = { .oid = cursor_u32(partitions) };
    p.file = cursor_u32(partitions);
    p.ties = cursor_u32(partitions);
    p.bounds = cursor_string(partitions);
    return partitions->failed ? (published_partition){ 0 } : p;
}

/* That version could have missed a partition's removal, so a root is copied once more. */
static bool first_version_fits(walsift_bytes old, const published_table *table)
{
    bool fits =
        !table->is_partitioned && field(old, FILE_AT) == fold_hash(hash_number(EMPTY_HASH, table->file));
    for (uint32_t i = 0; fits && i < table->relation->column_count; i++) {
        const walsift_column *column = table->relation->columns[i];
        uint64_t hash =
            hash_number(hash_number(hash_text(EMPTY_HASH, column->name), column->type_oid), column->typmod);
        if (table->columns[i].money_form)
            hash = hash_text(hash, table->columns[i].money_form);
        fits =
            field(old, FIRST_VERSION_COLUMNS_AT + (column->number - 1) * sizeof(uint32_t)) == fold_hash(hash);
    }
    return fits;
}

static bool is_rewritten(walsift_bytes old, const published_table *table)
{
    cursor partitions = walsift_stamp_partitions(old);
    for (published_partition before; (before = walsift_stamp_next_partition(&partitions)).oid != 0;) {
        const published_partition *now = walsift_published_find_partition(table, before.oid);
        if (now && now->file != before.file)
            return true;
    }
    return field(old, FILE_AT) != table->file;
}

static bool has_name(walsift_bytes stamp, uint32_t name)
{
    for (uint32_t number = number_count(stamp); number > 0; number--) {
        if (column_at(stamp, number).name == name)
            return true;
    }
    return false;
}

typedef struct {
    walsift_bytes old;
    bool is_cheap;
    bool is_rewritten;
} comparison;

/* The stream shows no change at all if it takes the name of a dropped one, which may have come and gone
 * unseen. */
static const char *find_in_added_column(const comparison *c, stamped_column now,
                                        const published_column *column, bool follows_gap)
{
    if (follows_gap || has_name(c->old, now.name))
        return "a column was replaced by another of its name";
    return c->is_rewritten || (column->is_filled && !c->is_cheap) ? "a column was added with values" : NULL;
}

static const char *find_in_column(const comparison *c, stamped_column before, stamped_column now, uint8_t use)
{
    if (before.type != now.type)
        return "the type of a column, its fields or its labels have changed";
    if (before.name != now.name && (has_name(c->old, now.name) || (!c->is_cheap && (use & WALSIFT_USE_KEPT))))
        return "a column was renamed";
    if (before.collation != now.collation && (use & WALSIFT_USE_FILTERED))
        return "the collation of a column has changed";
    /* Nothing tells afterwards whether it had a USING. */
    return before.xmin != now.xmin && c->is_rewritten ? "a column was rewritten" : NULL;
}

const char *walsift_stamp_find_damage(walsift_bytes old, const published_table *table, const uint8_t *uses,
                                      uint32_t flags)
{
    if (!walsift_stamp_has_membership(old, table))
        return "its publication or its specs have changed";
    if (*old.data != VERSION)
        return first_version_fits(old, table) ? NULL : "it may have changed since the last version copied it";
    comparison c = { old, flags & WALSIFT_STREAM_CHEAP_MIGRATIONS, is_rewritten(old, table) };
    bool is_altered = table->highest_number > number_count(old);
    bool follows_gap = false;
    for (uint32_t i = 0, last = number_count(old); i < table->relation->column_count; i++) {
        uint32_t number = table->relation->columns[i]->number;
        follows_gap |= number > last + 1;
        last = number > last ? number : last;
        uint8_t use = uses ? uses[i] : WALSIFT_USE_FILTERED | WALSIFT_USE_KEPT;
        stamped_column before = column_at(old, number),
                       now = stamp_column(table, i, flags, field(old, NEWEST_LABEL_AT), &(uint32_t){ 0 });
        const char *damage = !use ? NULL
                             : number > number_count(old)
                                 ? find_in_added_column(&c, now, &table->columns[i], follows_gap)
                                 : find_in_column(&c, before, now, use);
        if (damage)
            return damage;
        is_altered |= before.xmin != now.xmin;
    }
    bool is_unexplained = field(old, FILE_AT) != table->file && !is_altered;
    return is_unexplained && (field(old, TOAST_AT) != table->toast || table->may_have_been_unlogged)
               ? "it may have been unlogged for a while"
               : NULL;
}

static bool has_lost_column(walsift_bytes old, const published_table *table)
{
    uint32_t had = 0, kept = 0;
    for (uint32_t number = number_count(old); number > 0; number--)
        had += column_at(old, number).name != 0;
    for (uint32_t i = 0; i < table->relation->column_count; i++)
        kept += column_at(old, table->relation->columns[i]->number).name != 0;
    return kept < had;
}

/*
 * When a spec's column is dropped, the spec takes the one that has that name now. An enum label that is newer
 * than the stamp may have been delivered under an earlier name.
 */
bool walsift_stamp_misses_history(walsift_bytes old, const published_table *table,
                                  const walsift_sync_selection *selection)
{
    return ((selection->flags & WALSIFT_SELECTION_NAME_REUSED) && has_lost_column(old, table)) ||
           (number_count(old) > 0 && selection->renamed_label > field(old, NEWEST_LABEL_AT));
}

bool walsift_stamp_has_renames(walsift_bytes old, const published_table *table)
{
    for (uint32_t i = 0; i < table->relation->column_count; i++) {
        const walsift_column *column = table->relation->columns[i];
        uint32_t name = column_at(old, column->number).name;
        if (name && name != fold_hash(hash_text(EMPTY_HASH, column->name)))
            return true;
    }
    return false;
}

static bool has_same_partitions(walsift_bytes old, const published_table *table)
{
    cursor partitions = walsift_stamp_partitions(old);
    uint32_t count = 0;
    for (published_partition before; (before = walsift_stamp_next_partition(&partitions)).oid != 0; count++) {
        const published_partition *now = walsift_published_find_partition(table, before.oid);
        if (!now || now->file != before.file)
            return false;
    }
    return count == table->partition_count;
}

/* The type of a column with labels cannot be compared, since it takes in the transactions that wrote those.
 */
bool walsift_stamp_is_from_before_upgrade(walsift_bytes old, const published_table *table, uint32_t flags,
                                          uint32_t upgrade_xid)
{
    if (!upgrade_xid || walsift_stamp_has_membership(old, table) ||
        number_count(old) != table->highest_number || field(old, FILE_AT) != table->file ||
        has_lost_column(old, table) || !has_same_partitions(old, table))
        return false;
    for (const char *list = table->publishers; list; list = strchr(list + 1, ' ')) {
        if (!walsift_xid_precedes((uint32_t)strtoul(list, NULL, 10), upgrade_xid))
            return false;
    }
    for (uint32_t i = 0; i < table->relation->column_count; i++) {
        stamped_column before = column_at(old, table->relation->columns[i]->number),
                       now = stamp_column(table, i, flags, UINT32_MAX, &(uint32_t){ 0 });
        if (before.name != now.name || (before.type != now.type && !table->columns[i].labels) ||
            !walsift_xid_precedes(now.xmin, upgrade_xid))
            return false;
    }
    return true;
}
