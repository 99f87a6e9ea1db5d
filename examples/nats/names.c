#include "names.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    ESCAPE_SIZE = 3,
    PARTITION_SIZE = sizeof ".4294967295"
};

static const walsift_relation *table_of(const walsift_event *event)
{
    return event->kind == WALSIFT_EVENT_TRUNCATE ? event->relations[0]
           : event->relation                     ? event->relation
                                                 : event->previous_relation;
}

static bool stands_for_itself(unsigned char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || (byte >= '0' && byte <= '9') ||
           byte == '_' || byte == '-';
}

/* Escapes the percent sign too, so that different names stay different. */
static char *put_token(char *at, const char *name)
{
    static const char digits[] = "0123456789ABCDEF";
    *at++ = '.';
    for (; *name; name++) {
        unsigned char byte = (unsigned char)*name;
        if (stands_for_itself(byte)) {
            *at++ = *name;
        } else {
            *at++ = '%';
            *at++ = digits[byte >> 4];
            *at++ = digits[byte & 15];
        }
    }
    return at;
}

bool name_subject(char out[SUBJECT_SIZE], const char *stream, const walsift_event *event, uint32_t partition)
{
    /* No name is escaped to a lone percent sign. */
    if (event->kind == WALSIFT_EVENT_MESSAGE)
        return snprintf(out, SUBJECT_SIZE, "%s.%%.messages.%" PRIu32, stream, partition) < SUBJECT_SIZE;
    if (event->kind == WALSIFT_EVENT_SCHEMA_CHANGE || event->kind == WALSIFT_EVENT_PARTITION_CHANGE)
        return snprintf(out, SUBJECT_SIZE, "%s.%%.schema.%" PRIu32, stream, partition) < SUBJECT_SIZE;
    if (event->kind == WALSIFT_EVENT_BEGIN || event->kind == WALSIFT_EVENT_COMMIT)
        return snprintf(out, SUBJECT_SIZE, "%s.%%.transaction.%" PRIu32, stream, partition) < SUBJECT_SIZE;

    const walsift_relation *table = table_of(event);
    size_t names_size = (strlen(table->schema) + strlen(table->name)) * ESCAPE_SIZE + strlen("..");
    if (strlen(stream) + names_size + PARTITION_SIZE > SUBJECT_SIZE)
        return false;
    char *at = put_token(put_token(stpcpy(out, stream), table->schema), table->name);
    snprintf(at, PARTITION_SIZE, ".%" PRIu32, partition);
    return true;
}

bool name_id(char out[ID_SIZE], const walsift_source *source, const walsift_event *event, uint32_t partition,
             uint32_t record)
{
    /* One place can give several messages: the halves of a key change, and the copies of a truncate. */
    static const char actions[] = {
        [WALSIFT_EVENT_INSERT] = 'I',   [WALSIFT_EVENT_UPDATE] = 'U',  [WALSIFT_EVENT_DELETE] = 'D',
        [WALSIFT_EVENT_TRUNCATE] = 'T', [WALSIFT_EVENT_MESSAGE] = 'M', [WALSIFT_EVENT_SCHEMA_CHANGE] = 'S',
        [WALSIFT_EVENT_BEGIN] = 'B',    [WALSIFT_EVENT_COMMIT] = 'C'
    };
    char copy[2 * PARTITION_SIZE] = "";
    if (event->kind == WALSIFT_EVENT_TRUNCATE || event->kind == WALSIFT_EVENT_SCHEMA_CHANGE)
        snprintf(copy, sizeof copy, ":%" PRIu32 ":%" PRIu32, table_of(event)->oid, partition);
    else if (record > 0)
        snprintf(copy, sizeof copy, ":%" PRIu32, record);

    bool alone = event->kind == WALSIFT_EVENT_MESSAGE && !(event->flags & WALSIFT_FLAG_TRANSACTIONAL);
    char lsn[WALSIFT_LSN_TEXT_SIZE];
    walsift_lsn_format(alone ? event->end_lsn : event->commit_lsn, lsn);
    return snprintf(out, ID_SIZE, "%" PRIu64 ":%s:%s:%" PRIu64 ":%c%s", source->system_id, source->slot, lsn,
                    alone ? 0 : event->sequence, actions[event->kind], copy) < ID_SIZE;
}
