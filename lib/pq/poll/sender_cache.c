#include "pq/poll/sender_cache.h"

#include "pq/poll/partition_changes.h"

enum {
    FIRST_THAT_NOTICES = 15
};

static bool is_partition(const client_context *context, const published_table *table)
{
    const walsift_table_facts *facts = walsift_catalog_get_table(context->catalog, table->relation->oid);
    const walsift_table_facts *parent =
        facts && facts->ancestor_count > 0
            ? walsift_catalog_get_table(context->catalog, facts->ancestor_oids[0])
            : NULL;
    return parent && (parent->flags & WALSIFT_TABLE_PARTITIONED);
}

void walsift_sender_note_list(sender_cache *cache, const client_context *context,
                              const published_tables *list, walsift_lsn position)
{
    if (session_major_version(context->replication) >= FIRST_THAT_NOTICES)
        return;
    uint64_t links = EMPTY_HASH;
    for (size_t i = 0; i < list->count; i++) {
        const published_table *table = &list->tables[i];
        if (is_partition(context, table))
            links = links * 31 + table->relation->oid;
        for (uint32_t k = 0; k < table->partition_count; k++)
            links = links * 31 + ((uint64_t)table->partitions[k].oid << 32 | table->partitions[k].ties);
    }
    cache->links_at = links == cache->links ? cache->links_at : position;
    cache->links = links;
}

static bool can_replace(const client_context *context)
{
    /* A failed route keeps the slot from getting there. */
    walsift_router *router = walsift_stream_router(context->stream);
    return context_copies_again(context) && !(context->options.flags & WALSIFT_CLIENT_NO_RECONNECT) &&
           !(context->options.slot_flags & WALSIFT_SLOT_TEMPORARY) &&
           !(context->stream_flags & WALSIFT_STREAM_NO_IDLE_ADVANCE) &&
           !(router && walsift_router_get_counters(router)->failed_routes > 0);
}

static bool has_other_partitions(walsift_bytes stamp, const published_table *table)
{
    partition_changes changes = walsift_partitions_compare(stamp, table);
    for (partition_change change; (change = walsift_partitions_next_change(&changes)).kind != 0;) {
        if (!change.now ||
            (change.before.oid ? change.before.ties != change.now->ties : !change.now->was_born))
            return true;
    }
    return false;
}

bool walsift_sender_may_be_wrong(const sender_cache *cache, const client_context *context,
                                 const published_table *table)
{
    const walsift_source *source = walsift_stream_get_source(context->stream);
    if (!cache->links || !source || source->slot_position >= cache->links_at || !can_replace(context))
        return false;
    const walsift_sync_table *known =
        walsift_sync_get_table(walsift_stream_sync(context->stream), table->relation->oid);
    if (known)
        return known->stamp.size > 0 && (walsift_stamp_is_for_repeat(known->stamp, table) ||
                                         has_other_partitions(known->stamp, table));
    return is_partition(context, table) &&
           walsift_stream_covers(context->stream,
                                 walsift_catalog_get_table(context->catalog, table->relation->oid));
}

bool walsift_sender_await_new(sender_cache *cache, const client_context *context,
                              const published_tables *list)
{
    cache->is_awaited = false;
    for (size_t i = 0; cache->links && i < list->count && !cache->is_awaited; i++)
        cache->is_awaited = walsift_sender_may_be_wrong(cache, context, &list->tables[i]);
    return cache->is_awaited;
}

walsift_status walsift_sender_replace_if_due(sender_cache *cache, walsift_lsn confirmed, walsift_error *error)
{
    if (!cache->is_awaited || confirmed < cache->links_at)
        return WALSIFT_OK;
    cache->is_awaited = false;
    return FAIL(
        error, WALSIFT_ERR_RETRY,
        "a partition was attached or detached, which before PostgreSQL 15 only a new connection notices");
}
