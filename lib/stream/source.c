#include "stream/source.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/lsn.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define RESYNC(error, ...) FAIL(error, WALSIFT_ERR_RESYNC, "resync needed: " __VA_ARGS__)

walsift_status walsift_source_keep(walsift_source *kept, const walsift_source *given,
                                   const walsift_allocator *allocator, walsift_error *error)
{
    char *slot = walsift_strdup(allocator, given->slot);
    if (!slot)
        return FAIL_NOMEM(error);
    walsift_dealloc(allocator, kept->slot);
    *kept = *given;
    kept->slot = slot;
    kept->timeline_history = kept->plugin_options = NULL;
    return WALSIFT_OK;
}

/*
 * Where the history leaves `timeline`, or 0 if that is no ancestor. Each line is "timeline, tab, LSN, tab,
 * why".
 */
static walsift_lsn fork_point(const char *history, uint32_t timeline)
{
    for (const char *line = history; line; line = strchr(line, '\n')) {
        char *rest;
        line += strspn(line, "\n\r\t ");
        if (strtoul(line, &rest, 10) != timeline || rest == line)
            continue;
        rest += strspn(rest, "\t ");
        char text[WALSIFT_LSN_TEXT_SIZE] = "";
        size_t size = strcspn(rest, "\n\r\t ");
        walsift_lsn lsn;
        if (size < sizeof text && walsift_lsn_parse(memcpy(text, rest, size), &lsn, NULL) == WALSIFT_OK)
            return lsn;
    }
    return 0;
}

static walsift_status check_timeline(const walsift_source *before, walsift_lsn position,
                                     const walsift_source *now, walsift_error *error)
{
    if (now->timeline == before->timeline)
        return WALSIFT_OK;
    walsift_lsn fork = fork_point(now->timeline_history, before->timeline);
    if (fork == 0)
        return RESYNC(error, "the server's timeline %" PRIu32 " does not descend from our timeline %" PRIu32,
                      now->timeline, before->timeline);
    /*
     * A standby takes us across a switch without a word, so there our position can be past the fork. Its
     * slots exist on no other server, so this is still the same one.
     */
    if (fork < position && !(before->flags & WALSIFT_SOURCE_STANDBY))
        return RESYNC(error,
                      "the server's timeline %" PRIu32 " forked at %s, before our position %s, so it lacks "
                      "changes that were delivered",
                      now->timeline, LSN_TEXT(fork), LSN_TEXT(position));
    return WALSIFT_OK;
}

/* Why the cluster cannot come from an upgrade, or NULL. An identifier starts with the time of its initdb. */
static const char *find_against_upgrade(const walsift_source *before, walsift_lsn position,
                                        const walsift_source *now)
{
    if (strcmp(now->slot, before->slot) != 0)
        return "the slot has another name";
    if (now->system_id >> 32 < before->system_id >> 32)
        return "it is older than ours";
    return now->slot_position < position ? "its slot stands before our position" : NULL;
}

walsift_status walsift_source_admit_upgraded(const walsift_source *before, walsift_lsn needed,
                                             walsift_lsn position, const walsift_source *now,
                                             walsift_error *error)
{
    const char *against = find_against_upgrade(before, position, now);
    if (against)
        return RESYNC(error, "this is another cluster, and no upgrade of ours: %s", against);
    if (needed < position)
        return RESYNC(error,
                      "a route still needed the changes from %s on, which the upgrade has not kept; remove "
                      "it, and add it again later",
                      LSN_TEXT(needed));
    return WALSIFT_OK;
}

walsift_status walsift_source_admit(const walsift_source *before, walsift_lsn needed, walsift_lsn position,
                                    const walsift_source *now, walsift_error *error)
{
    if (now->system_id != before->system_id)
        return RESYNC(error,
                      "this is another cluster: its system identifier is %" PRIu64 ", not %" PRIu64 "%s",
                      now->system_id, before->system_id,
                      find_against_upgrade(before, position, now)
                          ? ""
                          : "; if pg_upgrade made it and kept the slot, nothing is lost: start once with "
                            "--after-upgrade (WALSIFT_STREAM_AFTER_UPGRADE)");
    if (strcmp(now->slot, before->slot) != 0)
        return RESYNC(error, "our position belongs to slot \"%s\", not \"%s\"", before->slot, now->slot);
    bool behind = now->wal_end < position;
    if (behind && (now->flags & WALSIFT_SOURCE_STANDBY))
        return FAIL(error, WALSIFT_ERR_RETRY, "the standby has replayed up to %s, short of our position %s",
                    LSN_TEXT(now->wal_end), LSN_TEXT(position));
    TRY(check_timeline(before, position, now, error));
    if (behind)
        return RESYNC(error,
                      "the server's WAL ends at %s, before our position %s; was an older backup restored?",
                      LSN_TEXT(now->wal_end), LSN_TEXT(position));
    if (now->slot_position > needed)
        return RESYNC(error,
                      "slot \"%s\" is at %s, past our position %s, so the changes between are gone; it was "
                      "recreated, advanced or read by somebody else",
                      now->slot, LSN_TEXT(now->slot_position), LSN_TEXT(needed));
    return WALSIFT_OK;
}
