/*
 * Works out the column numbers of a Relation message, which has only names and types. Its columns are some of
 * the table's, in their order. Where the names alone do not settle it, the alignment that needs the fewest
 * unlikely changes wins. A transaction with a lower xid mostly, but not always, did its work earlier.
 */
#include "base/catalog.h"
#include "base/error.h"
#include "pgoutput/relation.h"

enum {
    SAME_NAME = 8,
    SAME_TYPE = 2,
    RENAMED = -1,
    RENAMED_BY_EARLIER_XID = -20,
    NOT_DROPPED_YET = 3,
    /* Only a column list that has changed since leaves out a column before the last one. */
    LEFT_OUT = -30
};

typedef struct {
    const walsift_relation *relation;
    const table_entry *table;
    uint32_t xid;
    const walsift_column_facts **live; /* By number from 1; NULL for a dropped column. */
} alignment;

static bool may_have_changed_since(const alignment *a, uint32_t number)
{
    return xid_may_be_earlier(a->xid, a->table->facts.column_xids[number - 1]);
}

static int32_t score_dropped(const alignment *a, uint32_t number)
{
    if (a->xid && a->xid == a->table->facts.column_xids[number - 1])
        return 1;
    return may_have_changed_since(a, number) ? NOT_DROPPED_YET : -NOT_DROPPED_YET;
}

static int32_t score_pair(const alignment *a, const walsift_column *column, uint32_t number)
{
    const walsift_column_facts *facts = a->live[number - 1];
    bool same_name = facts && strcmp(facts->name, column->name) == 0;
    bool same_type = facts && facts->type_oid == column->type_oid;
    map none = { 0 };
    MAP_FOREACH(facts, a->table->history ? &a->table->history->columns : &none) {
        same_name |= facts->number == number && strcmp(facts->name, column->name) == 0;
        same_type |= facts->number == number && facts->type_oid == column->type_oid;
    }
    int32_t score = (same_name ? SAME_NAME : 0) + (same_type ? SAME_TYPE : 0);
    if (!a->live[number - 1])
        return score + score_dropped(a, number);
    return score + (same_name ? 0 : may_have_changed_since(a, number) ? RENAMED : RENAMED_BY_EARLIER_XID);
}

static int32_t score_gap(const alignment *a, uint32_t number)
{
    const walsift_column_facts *facts = a->live[number - 1];
    if (!facts)
        return score_dropped(a, number) == NOT_DROPPED_YET ? -NOT_DROPPED_YET : 0;
    return facts->flags & (WALSIFT_COLUMN_GENERATED | WALSIFT_COLUMN_UNPUBLISHED) ? 0 : LEFT_OUT;
}

/* `best[gaps]` is the score of the columns so far, if so many numbers were passed over before the last one.
 */
static void align(const alignment *a, uint32_t spare, int32_t *best, bool *passed_over)
{
    uint32_t count = a->relation->column_count;
    for (uint32_t gaps = 0; gaps <= spare; gaps++)
        best[gaps] = gaps ? INT32_MIN / 2 : 0;
    for (uint32_t i = 0; i < count; i++) {
        bool *row = passed_over + (size_t)i * (spare + 1);
        int32_t before = INT32_MIN / 2;
        for (uint32_t gaps = 0; gaps <= spare; gaps++) {
            int32_t with_gap = gaps ? before + score_gap(a, i + gaps) : before;
            row[gaps] = gaps && with_gap > best[gaps];
            before = row[gaps] ? with_gap : best[gaps];
            best[gaps] = before + score_pair(a, a->relation->columns[i], i + gaps + 1);
        }
    }
    uint32_t gaps = 0;
    for (uint32_t other = 1; other <= spare; other++)
        gaps = best[other] > best[gaps] ? other : gaps;
    for (uint32_t i = count; i > 0; i--) {
        ((walsift_column *)a->relation->columns[i - 1])->number = i + gaps;
        while (passed_over[(size_t)(i - 1) * (spare + 1) + gaps])
            gaps--;
    }
}

/* Whether the names give rising numbers, and pass over no column that may have changed since. */
static bool number_by_name(const alignment *a)
{
    bool settled = true;
    uint32_t last = 0;
    for (uint32_t i = 0; i < a->relation->column_count; i++) {
        walsift_column *column = (walsift_column *)a->relation->columns[i];
        const walsift_column_facts *facts =
            walsift_map_get(&a->table->columns, column->name, strlen(column->name));
        column->number = facts ? facts->number : 0;
        settled = settled && column->number > last && column->number <= a->table->facts.column_xid_count;
        while (settled && ++last < column->number)
            settled = !a->xid || !may_have_changed_since(a, last);
    }
    return settled;
}

void walsift_relation_number_columns(const walsift_relation *relation, const walsift_catalog *catalog,
                                     uint32_t xid)
{
    alignment a = { relation, catalog_entry(catalog, relation->oid), xid, NULL };
    if (!a.table || number_by_name(&a) || a.table->facts.column_xid_count < relation->column_count)
        return;
    uint32_t numbers = a.table->facts.column_xid_count;
    size_t width = numbers - relation->column_count + 1;
    const walsift_allocator *allocator = &catalog->allocator;
    a.live = walsift_alloc_zeroed(
        allocator, 1, numbers * sizeof(void *) + width * (sizeof(int32_t) + relation->column_count));
    if (!a.live) {
        /* Wrong numbers would be worse than none. */
        for (uint32_t i = 0; i < relation->column_count; i++)
            ((walsift_column *)relation->columns[i])->number = 0;
        return;
    }
    const walsift_column_facts *facts;
    MAP_FOREACH(facts, &a.table->columns) {
        if (facts->number >= 1 && facts->number <= numbers)
            a.live[facts->number - 1] = facts;
    }
    int32_t *best = (void *)(a.live + numbers);
    align(&a, (uint32_t)width - 1, best, (bool *)(best + width));
    walsift_dealloc(allocator, a.live);
}

walsift_status walsift_catalog_note_relation(walsift_catalog *catalog, const walsift_event *event,
                                             walsift_error *error)
{
    const walsift_relation *relation = event->relation;
    table_entry *table = event->kind == WALSIFT_EVENT_RELATION ? catalog_entry(catalog, relation->oid) : NULL;
    if (!table)
        return WALSIFT_OK;
    walsift_relation_settle_facts(event, catalog);
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        const walsift_column_facts *now = walsift_catalog_find_column(catalog, relation->oid, column->name);
        const walsift_column_facts *added;
        now = now ? NULL : walsift_catalog_column_by_number(catalog, relation->oid, column->number);
        /* A relation without columns resolves only the names that the history has. */
        if (!now ||
            walsift_catalog_resolve_column(catalog, &(walsift_relation){ .oid = relation->oid }, column->name,
                                           0, &added) >= 0 ||
            added)
            continue;
        column_entry former = { .facts = *now };
        former.facts.name = column->name;
        catalog->version++;
        if (!walsift_history_add_column(catalog, table, &former))
            return FAIL_NOMEM(error);
    }
    return WALSIFT_OK;
}

bool walsift_catalog_was_detached(const walsift_catalog *catalog, const walsift_relation *relation)
{
    uint32_t count;
    return walsift_catalog_ancestors(catalog, relation->oid, relation_xid(relation), &count) !=
           walsift_catalog_ancestors(catalog, relation->oid, 0, &count);
}
