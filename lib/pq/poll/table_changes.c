#include "pq/poll/table_changes.h"

#include "pq/poll/partition_changes.h"

void walsift_changes_free(table_changes *c)
{
    walsift_buffer_free(&c->stamp);
    walsift_buffer_free(&c->old_stamp);
    walsift_buffer_free(&c->removed);
    walsift_buffer_free(&c->born);
}

static walsift_sync *sync_of(const table_changes *c)
{
    return walsift_stream_sync(c->context->stream);
}

static walsift_status note_partition_change(const table_changes *c, const published_table *table,
                                            const partition_change *change, walsift_error *error)
{
    const walsift_table_facts *gone =
        change->now ? NULL : walsift_catalog_get_table(c->context->catalog, change->before.oid);
    const char *bounds = change->now ? change->now->bounds : change->before.bounds;
    walsift_event event = { .struct_size = sizeof event,
                            .kind = WALSIFT_EVENT_PARTITION_CHANGE,
                            .relation = table->relation,
                            .changes = change->kind,
                            .schema = change->now ? change->now->schema
                                      : gone      ? gone->schema
                                                  : NULL,
                            .name = change->now ? change->now->name
                                    : gone      ? gone->name
                                                : NULL,
                            .content = { bounds, strlen(bounds) } };
    if (!context_copies_again(c->context) && !change->is_harmless)
        walsift_notify(c->context->notices, "",
                       "partition \"%s\" of table \"%s.%s\" was %s; the stream has no change for its rows, "
                       "and only table sync "
                       "with checkpoints (--snapshot --state) follows that",
                       event.name ? event.name : "?", table->relation->schema, table->relation->name,
                       change->kind == WALSIFT_PARTITION_ADDED     ? "attached"
                       : change->kind == WALSIFT_PARTITION_REMOVED ? "detached or dropped"
                                                                   : "truncated or rewritten");
    return walsift_stream_note_change(c->context->stream, &event, c->position, error);
}

/* The notices are for streams that cannot copy again, so they leave out what a consumer can follow by itself.
 */
static walsift_status report_table(table_changes *c, const published_table *before,
                                   const published_table *table, walsift_error *error)
{
    const uint32_t flags = WALSIFT_STREAM_CHEAP_MIGRATIONS | WALSIFT_STREAM_SCHEMA_CHANGES;
    published_table old = *before;
    old.specs = table->specs;
    walsift_stamp_write(&old, flags, &c->old_stamp);
    if (c->old_stamp.failed)
        return FAIL_NOMEM(error);
    const char *damage = old.membership == table->membership
                             ? walsift_stamp_find_damage(buffer_bytes(&c->old_stamp), table, NULL, flags)
                             : NULL;
    if (damage)
        walsift_notify(c->context->notices, "",
                       "rows of table \"%s.%s\" that were delivered may be out of date: %s",
                       table->relation->schema, table->relation->name, damage);
    partition_changes changes = walsift_partitions_compare(buffer_bytes(&c->old_stamp), table);
    for (partition_change change; (change = walsift_partitions_next_change(&changes)).kind != 0;)
        TRY(note_partition_change(c, table, &change, error));
    return WALSIFT_OK;
}

static walsift_status note_definition(const table_changes *c, const walsift_relation *before,
                                      const walsift_relation *now, walsift_error *error)
{
    walsift_event event = { .struct_size = sizeof event,
                            .kind = WALSIFT_EVENT_SCHEMA_CHANGE,
                            .relation = now,
                            .previous_relation = before };
    return walsift_stream_note_change(c->context->stream, &event, c->position, error);
}

walsift_status walsift_changes_report(table_changes *c, const published_tables *before, published_tables *now,
                                      walsift_error *error)
{
    walsift_sender_note_list(&c->sender, c->context, now, c->position);
    /* A stream that copies again learns all this from its sync. */
    if (context_copies_again(c->context))
        return WALSIFT_OK;
    for (size_t i = 0; i < now->count; i++) {
        published_table *table = &now->tables[i];
        const published_table *old = walsift_published_find(before, table->relation->oid);
        const walsift_table_facts *facts =
            walsift_catalog_get_table(c->context->catalog, table->relation->oid);
        if (!facts || !walsift_stream_covers(c->context->stream, facts))
            continue;
        TRY(note_definition(c, NULL, table->relation, error));
        if (old)
            TRY(report_table(c, old, table, error));
    }
    for (size_t i = 0; i < before->count; i++) {
        if (!walsift_published_find(now, before->tables[i].relation->oid))
            TRY(note_definition(c, before->tables[i].relation, NULL, error));
    }
    return WALSIFT_OK;
}

static walsift_status write_stamp(table_changes *c, const published_table *table, walsift_error *error)
{
    walsift_stamp_write(table, c->context->stream_flags, &c->stamp);
    return c->stamp.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

/* A stream that has ended needs no walsender any more, and its next run gets another. */
static bool awaits_sender(table_changes *c, const published_tables *now)
{
    return !c->after_end && walsift_sender_await_new(&c->sender, c->context, now);
}

walsift_status walsift_changes_add_unknown(table_changes *c, published_tables *now, walsift_error *error)
{
    if (awaits_sender(c, now))
        return WALSIFT_OK;
    for (size_t i = 0; i < now->count; i++) {
        published_table *table = &now->tables[i];
        if (walsift_sync_get_table(sync_of(c), table->relation->oid))
            continue;
        TRY(walsift_published_select(table, c->context, error));
        if (table->specs && context_is_strict(c->context)) {
            TRY(walsift_sync_request(sync_of(c), table->relation, error));
        } else if (table->specs) {
            TRY(write_stamp(c, table, error));
            TRY(walsift_sync_update(sync_of(c), table->relation, buffer_bytes(&c->stamp), 0, error));
        }
    }
    return WALSIFT_OK;
}

static bool has_oid(const buffer *oids, uint32_t oid)
{
    for (size_t at = 0; at < oids->size; at += sizeof oid) {
        if (load_u32(oids->data + at) == oid)
            return true;
    }
    return false;
}

/* Goes through the partitions that the stream has shown. Returns whether the stamp has them all. */
static bool check_shown(const table_changes *c, const walsift_sync_table *known, const published_table *table,
                        changed_range *range)
{
    cursor stamped = walsift_stamp_partitions(known->stamp);
    published_partition next = walsift_stamp_next_partition(&stamped);
    bool has_all = true;
    for (size_t i = 0; i < known->partition_count; i++) {
        const walsift_sync_partition *shown = &known->partitions[i];
        while (next.oid && next.oid < shown->oid)
            next = walsift_stamp_next_partition(&stamped);
        if (next.oid == shown->oid || has_oid(&c->removed, shown->oid))
            continue;
        const published_partition *now = walsift_published_find_partition(table, shown->oid);
        has_all = false;
        range->has_old_rows |= now && !now->was_born;
        /* It came and went between two polls. */
        range->needs_all |= !now && shown->commit_lsn < c->received;
    }
    return has_all;
}

static walsift_status find_range(table_changes *c, const walsift_sync_table *known,
                                 const published_table *table, changed_range *range, walsift_error *error)
{
    bool has_shown = check_shown(c, known, table, range);
    partition_changes changes = walsift_partitions_compare(known->stamp, table);
    for (partition_change change; (change = walsift_partitions_next_change(&changes)).kind != 0;) {
        walsift_range_add(range, &change);
        range->needs_all |= change.before.oid && walsift_stamp_has_renames(known->stamp, table);
        if (change.is_harmless && has_oid(&c->born, change.now->oid))
            continue;
        TRY(note_partition_change(c, table, &change, error));
        if (!change.now || change.is_harmless) {
            buffer_add_u32(change.now ? &c->born : &c->removed,
                           change.now ? change.now->oid : change.before.oid);
            c->remembered_until = c->position;
        }
    }
    if (has_shown || range->needs_all)
        walsift_sync_forget_partitions(sync_of(c), table->relation->oid, c->received);
    /* A streamed transaction does not show which partitions it wrote to. */
    range->has_old_rows |= c->after_copy || (c->context->options.flags & WALSIFT_CLIENT_STREAMING);
    return range->filter.failed || c->removed.failed || c->born.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

static walsift_status find_damage(table_changes *c, walsift_bytes stamp, const published_table *table,
                                  bool *is_damaged, walsift_error *error)
{
    const walsift_sync_selection *selection;
    TRY(walsift_sync_get_selection(sync_of(c), table->relation, &selection, error));
    /* Nothing says which columns a failed route will need. */
    walsift_router *router = walsift_stream_router(c->context->stream);
    bool uses_all = router && walsift_router_get_counters(router)->failed_routes > 0;
    *is_damaged = walsift_stamp_find_damage(stamp, table, uses_all ? NULL : selection->columns,
                                            c->context->stream_flags) != NULL ||
                  walsift_stamp_misses_history(stamp, table, selection);
    return WALSIFT_OK;
}

static bool has_stamp(const table_changes *c, const walsift_sync_table *known)
{
    return known->stamp.size == c->stamp.size && memcmp(known->stamp.data, c->stamp.data, c->stamp.size) == 0;
}

static bool is_only_upgraded(const table_changes *c, const walsift_sync_table *known,
                             const published_table *table)
{
    return walsift_stamp_is_from_before_upgrade(known->stamp, table, c->context->stream_flags,
                                                c->context->server->upgrade_xid);
}

static walsift_status request_if_outdated(table_changes *c, const walsift_sync_table *known,
                                          const published_table *table, walsift_error *error)
{
    if (is_only_upgraded(c, known, table))
        return WALSIFT_OK;
    TRY(write_stamp(c, table, error));
    changed_range range = { .filter.allocator = c->stamp.allocator };
    if (!has_stamp(c, known))
        TRY(find_damage(c, known->stamp, table, &range.needs_all, error));
    bool has_partitions = table->is_partitioned && known->stamp.size > 0;
    walsift_status status = has_partitions ? find_range(c, known, table, &range, error) : WALSIFT_OK;
    walsift_sync_range asked = { sizeof asked, range.has_old_rows ? 0 : WALSIFT_RANGE_IS_NEW, table->relation,
                                 buffer_text(&range.filter), buffer_bytes(&c->stamp) };
    if (status == WALSIFT_OK && (range.needs_all || range.count > 0))
        status = range.needs_all ? walsift_sync_request(sync_of(c), table->relation, error)
                                 : walsift_sync_request_range(sync_of(c), &asked, error);
    walsift_buffer_free(&range.filter);
    return status;
}

/*
 * A stream that has ended goes no further, so it is told now. Its next run may show older definitions again,
 * so the table keeps a stamp that will make that run tell it once more.
 */
static walsift_status update(table_changes *c, const walsift_sync_table *known, const published_table *table,
                             walsift_error *error)
{
    TRY(write_stamp(c, table, error));
    if (has_stamp(c, known))
        return WALSIFT_OK;
    if (is_only_upgraded(c, known, table))
        return walsift_sync_update(sync_of(c), table->relation, buffer_bytes(&c->stamp), c->received, error);
    bool is_early = c->after_end && c->received < c->position;
    if (is_early) {
        buffer_clear(&c->stamp);
        buffer_add(&c->stamp, known->stamp.data, known->stamp.size);
        walsift_stamp_clear_label(&c->stamp);
    }
    return c->stamp.failed ? FAIL_NOMEM(error)
                           : walsift_sync_update(sync_of(c), table->relation, buffer_bytes(&c->stamp),
                                                 is_early ? c->received : c->position, error);
}

/* A table that is being copied is compared when its copy is planned. */
static const walsift_sync_table *find_streaming(const table_changes *c, const published_table *table)
{
    const walsift_sync_table *known = walsift_sync_get_table(sync_of(c), table->relation->oid);
    return known && known->phase == WALSIFT_SYNC_STREAMING ? known : NULL;
}

walsift_status walsift_changes_apply(table_changes *c, published_tables *now, walsift_error *error)
{
    const walsift_sync_table *known;
    if (!context_is_strict(c->context))
        return WALSIFT_OK;
    for (size_t i = 0; i < now->count; i++)
        TRY(walsift_published_select(&now->tables[i], c->context, error));
    if (awaits_sender(c, now))
        return WALSIFT_OK;
    for (size_t i = 0; i < now->count; i++) {
        const published_table *table = &now->tables[i];
        if (table->specs && (known = find_streaming(c, table)) != NULL)
            TRY(request_if_outdated(c, known, table, error));
        else if (table->specs && !walsift_sync_get_table(sync_of(c), table->relation->oid))
            TRY(walsift_sync_request(sync_of(c), table->relation, error));
    }
    /* The updates come last, because the sync may not be ready after one. */
    for (size_t i = 0; i < now->count; i++) {
        if (now->tables[i].specs && (known = find_streaming(c, &now->tables[i])) != NULL)
            TRY(update(c, known, &now->tables[i], error));
    }
    if (c->received > c->remembered_until) {
        buffer_clear(&c->removed);
        buffer_clear(&c->born);
    }
    c->after_copy = false;
    /* The stream gets no further than its end, so the poll after that reports what it would never reach. */
    bool is_reached = c->after_end || !c->context->end_lsn || c->position <= c->context->end_lsn;
    for (known = NULL; (known = walsift_sync_next_table(sync_of(c), known)) != NULL;) {
        const published_table *table = walsift_published_find(now, known->relation->oid);
        if ((!table || !table->specs) && (is_reached || known->phase != WALSIFT_SYNC_STREAMING))
            walsift_sync_remove(sync_of(c), known->relation->oid, c->after_end ? c->received : c->position);
    }
    return WALSIFT_OK;
}
