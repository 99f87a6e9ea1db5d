#include "outbox.h"

#include "../common/cli.h"
#include "../common/clock.h"
#include "../common/failure.h"
#include "reply.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum {
    /* The backlog lets partitions run apart, and bounds both memory and what a crash repeats. */
    MOST_MESSAGES = 4096,
    MOST_BYTES = 16 * 1024 * 1024,
    ANSWER_TIMEOUT_MS = 2000,
    RETRY_MS = 250,
    CHECK_INTERVAL_MS = 50,
    /* Kept free after each id, for ":R" and a sequence, and for ":A" and a count. */
    MARKS_SIZE = 22 + 12,
    REPLY_SUBJECT_SIZE = 96
};

static const char id_header[] = "Nats-Msg-Id";
static const char key_header[] = "Walsift-Key";

typedef struct entry {
    struct entry *prev, *next;
    struct entry *prev_in_partition, *next_in_partition;
    walsift_lsn position; /* To acknowledge once this and all before it are stored. */
    walsift_time commit_time;
    bool stored;
    bool refused;       /* The broker has answered its present id with an error. */
    uint32_t spent_ids; /* How many of its ids the broker remembers without having the message. */
    uint64_t repeats;   /* Unless 0, the partition's `maybe_repeated` for which it is stored again. */
    char *key;
    char *subject;
    char *id;
    size_t id_size; /* Without marks. */
    size_t body_size;
    char body[]; /* The subject and the id follow it. */
} entry;

/* A partition's messages. Only the first has been sent. */
typedef struct {
    entry *first;
    uint64_t request_number; /* Comes back with each answer about `first`, and so tells late ones apart. */
    int64_t started_at;
    int64_t resend_at;
    uint64_t maybe_repeated; /* The stream's sequence of the last message that it may now hold twice. */
    char cause[CAUSE_SIZE];  /* Why `first` is not stored yet. */
} partition_queue;

struct outbox {
    const broker *broker;
    walsift_client *client;
    natsInbox *inbox;
    natsSubscription *answers;
    entry *first; /* In the order of the change stream. */
    size_t count;
    size_t bytes;
    int64_t check_at;
    bool stalled;
    bool told_of_repeats;
    partition_queue queues[];
};

walsift_status outbox_new(const broker *b, walsift_client *client, outbox **out, walsift_error *error)
{
    outbox *o = *out = calloc(1, sizeof *o + b->partitions * sizeof(partition_queue));
    if (!o)
        return fail_without_memory(error);
    o->broker = b;
    o->client = client;
    natsStatus status = natsInbox_Create(&o->inbox);
    if (status == NATS_OK) {
        char subjects[REPLY_SUBJECT_SIZE];
        snprintf(subjects, sizeof subjects, "%s.*.*", o->inbox);
        status = natsConnection_SubscribeSync(&o->answers, b->connection, subjects);
    }
    if (status != NATS_OK)
        return fail(error, WALSIFT_ERR_IO, "cannot subscribe to NATS: %s", natsStatus_GetText(status));
    return WALSIFT_OK;
}

static void drop_first(outbox *o)
{
    entry *e = o->first;
    DL_DELETE(o->first, e);
    o->count--;
    o->bytes -= e->body_size;
    free(e);
}

void outbox_free(outbox *o)
{
    if (!o)
        return;
    while (o->first)
        drop_first(o);
    natsSubscription_Destroy(o->answers);
    natsInbox_Destroy(o->inbox);
    free(o);
}

bool outbox_is_empty(const outbox *o)
{
    return !o->first;
}

bool outbox_is_full(const outbox *o)
{
    return o->count >= MOST_MESSAGES || o->bytes >= MOST_BYTES;
}

/* With a NULL `cause`, the last one stands. */
static void retry_soon(partition_queue *q, const char *cause)
{
    if (cause)
        snprintf(q->cause, sizeof q->cause, "%s", cause);
    q->resend_at = now_ms() + RETRY_MS;
}

static void send_first(outbox *o, partition_queue *q)
{
    /* While it reconnects, the client would pile up copies in a buffer of its own. */
    if (natsConnection_Status(o->broker->connection) != NATS_CONN_STATUS_CONNECTED) {
        retry_soon(q, "there is no connection");
        return;
    }
    const entry *e = q->first;
    char reply_to[REPLY_SUBJECT_SIZE];
    snprintf(reply_to, sizeof reply_to, "%s.%td.%" PRIu64, o->inbox, q - o->queues, q->request_number);
    natsMsg *wire = NULL;
    natsStatus status = natsMsg_Create(&wire, e->subject, reply_to, e->body, (int)e->body_size);
    if (status == NATS_OK)
        status = natsMsgHeader_Set(wire, id_header, e->id);
    if (status == NATS_OK && e->key[0])
        status = natsMsgHeader_Set(wire, key_header, e->key);
    if (status == NATS_OK)
        status = natsConnection_PublishMsg(o->broker->connection, wire);
    natsMsg_Destroy(wire);
    if (status == NATS_OK)
        q->resend_at = now_ms() + ANSWER_TIMEOUT_MS;
    else
        retry_soon(q, natsStatus_GetText(status));
}

static void start_first(outbox *o, partition_queue *q)
{
    q->request_number++;
    q->cause[0] = '\0';
    q->started_at = now_ms();
    if (q->first)
        send_first(o, q);
}

static walsift_status check_size(const broker *b, const message *m, walsift_error *error)
{
    size_t size = strlen("NATS/1.0\r\n: \r\n\r\n") + strlen(id_header) + strlen(m->id) + MARKS_SIZE +
                  m->body.size + (m->key.size ? strlen(": \r\n") + strlen(key_header) + m->key.size : 0);
    /* Unknown for a moment while the client reconnects; the limit is then met when the message is sent. */
    int64_t limit = natsConnection_GetMaxPayload(b->connection);
    limit = limit > 0 ? limit : INT32_MAX;
    bool by_stream = b->largest_message > 0 && b->largest_message < limit;
    limit = by_stream ? b->largest_message : limit;
    if (size <= (uint64_t)limit)
        return WALSIFT_OK;
    return fail(error, WALSIFT_ERR_LIMIT,
                "the message %s for %s is too large: it needs %zu bytes, and %s is %" PRId64
                "; raise that, or leave columns out with --table",
                m->id, m->subject, size, by_stream ? "the stream's max_msg_size" : "the broker's max_payload",
                limit);
}

walsift_status outbox_add(outbox *o, const message *m, walsift_error *error)
{
    walsift_status status = check_size(o->broker, m, error);
    if (status != WALSIFT_OK)
        return status;
    size_t subject_size = strlen(m->subject) + 1;
    size_t id_size = strlen(m->id);
    entry *e = malloc(sizeof *e + m->body.size + m->key.size + 1 + subject_size + id_size + MARKS_SIZE + 1);
    if (!e)
        return fail_without_memory(error);
    *e = (entry){ .commit_time = m->commit_time, .id_size = id_size, .body_size = m->body.size };
    memcpy(e->body, m->body.size ? m->body.data : "", m->body.size);
    e->key = memcpy(e->body + e->body_size, m->key.size ? m->key.data : "", m->key.size);
    e->key[m->key.size] = '\0';
    e->subject = memcpy(e->key + m->key.size + 1, m->subject, subject_size);
    e->id = memcpy(e->subject + subject_size, m->id, id_size + 1);

    DL_APPEND(o->first, e);
    o->count++;
    o->bytes += e->body_size;

    partition_queue *q = &o->queues[m->partition];
    DL_APPEND2(q->first, e, prev_in_partition, next_in_partition);
    if (q->first == e)
        start_first(o, q);
    return WALSIFT_OK;
}

walsift_status outbox_add_position(outbox *o, walsift_lsn position, walsift_error *error)
{
    if (!o->first)
        return walsift_client_ack(o->client, position, error);
    o->first->prev->position = position; /* In a utlist, that is the last. */
    return WALSIFT_OK;
}

/*
 * Whether an earlier run may have stored it so long ago that its id is gone. Half allows for skewed clocks.
 */
static bool may_be_forgotten(const outbox *o, const entry *e)
{
    int64_t committed_ms = e->commit_time / 1000 + WALSIFT_UNIX_EPOCH_OFFSET / 1000;
    return nats_Now() - committed_ms > o->broker->window_ms / 2;
}

static void mark_id(entry *e)
{
    char *marks = e->id + e->id_size;
    int size = e->repeats ? snprintf(marks, MARKS_SIZE + 1, ":R%" PRIu64, e->repeats) : 0;
    if (e->spent_ids)
        snprintf(marks + size, MARKS_SIZE + 1 - (size_t)size, ":A%" PRIu32, e->spent_ids);
    e->refused = false;
}

/*
 * At the edge of the duplicate window, the broker stores the start of a replay again and drops the rest,
 * which would leave a key with an old change as its last. So the rest is repeated too, under new ids.
 */
static void repeat_first(outbox *o, partition_queue *q)
{
    if (!o->told_of_repeats)
        cli_say(
            "a replay reaches back beyond the stream's duplicate window, so some changes are stored twice");
    o->told_of_repeats = true;
    q->first->repeats = q->maybe_repeated;
    q->first->spent_ids = 0;
    mark_id(q->first);
    start_first(o, q);
}

/*
 * A duplicate without a sequence is not stored. The broker may still be storing it. Or it has noted the id
 * and then refused the message, or dropped it because no consumer wanted it, and then only another id helps.
 * The ids follow each other in the same order in every run, so a replay finds the one that was stored.
 */
static void retry_unstored_duplicate(outbox *o, partition_queue *q)
{
    entry *e = q->first;
    int64_t waited_ms = now_ms() - q->started_at;
    bool spent = e->refused || o->broker->keeps_by_interest || waited_ms >= ANSWER_TIMEOUT_MS;
    if (!spent || waited_ms >= (int64_t)o->broker->timeout_seconds * 1000) {
        retry_soon(q, *q->cause ? NULL : "the broker knows its id, but does not have it");
        return;
    }
    e->spent_ids++;
    mark_id(e);
    q->request_number++;
    send_first(o, q);
}

/* The queue whose first message an answer is about; NULL if that was settled by an earlier answer. */
static partition_queue *queue_of(outbox *o, natsMsg *answer)
{
    char *rest;
    unsigned long index = strtoul(natsMsg_GetSubject(answer) + strlen(o->inbox) + 1, &rest, 10);
    if (index >= o->broker->partitions || *rest != '.')
        return NULL;
    partition_queue *q = &o->queues[index];
    return q->first && q->request_number == strtoull(rest + 1, NULL, 10) ? q : NULL;
}

static walsift_status take_answer(outbox *o, natsMsg *answer, walsift_error *error)
{
    partition_queue *q = queue_of(o, answer);
    if (!q)
        return WALSIFT_OK;
    entry *e = q->first;
    reply r = reply_read(answer);
    if (r.too_large)
        return fail(error, WALSIFT_ERR_LIMIT, "the message %s for %s is too large: %s", e->id, e->subject,
                    r.cause);
    if (!r.sequence && r.duplicate) {
        retry_unstored_duplicate(o, q);
    } else if (!r.sequence) {
        e->refused = true;
        retry_soon(q, r.cause);
    } else if (r.duplicate && r.sequence < q->maybe_repeated && !e->repeats) {
        repeat_first(o, q);
    } else {
        if (e->spent_ids > 0 || may_be_forgotten(o, e))
            q->maybe_repeated = r.sequence;
        e->stored = true;
        DL_DELETE2(q->first, e, prev_in_partition, next_in_partition);
        start_first(o, q);
    }
    return WALSIFT_OK;
}

static walsift_status take_answers(outbox *o, int32_t timeout_ms, walsift_error *error)
{
    /* One round of the partitions at most, so that the caller gets to refill them. */
    for (uint32_t i = 0; i < o->broker->partitions; i++) {
        natsMsg *answer = NULL;
        natsStatus received = natsSubscription_NextMsg(&answer, o->answers, i == 0 ? timeout_ms : 0);
        if (received == NATS_TIMEOUT)
            break;
        /* These name no message, which is sent again when its time is up. */
        if (received == NATS_NO_RESPONDERS || received == NATS_SLOW_CONSUMER)
            continue;
        if (received != NATS_OK)
            return fail(error, WALSIFT_ERR_IO, "the connection to NATS has ended: %s",
                        natsStatus_GetText(received));
        walsift_status status = take_answer(o, answer, error);
        natsMsg_Destroy(answer);
        if (status != WALSIFT_OK)
            return status;
    }
    return WALSIFT_OK;
}

static walsift_status acknowledge_stored(outbox *o, walsift_error *error)
{
    walsift_lsn position = 0;
    for (; o->first && o->first->stored; drop_first(o))
        position = o->first->position ? o->first->position : position;
    return position ? walsift_client_ack(o->client, position, error) : WALSIFT_OK;
}

static walsift_status resend_overdue(outbox *o, walsift_error *error)
{
    int64_t now = now_ms();
    if (now < o->check_at)
        return WALSIFT_OK;
    o->check_at = now + CHECK_INTERVAL_MS;
    bool stalled = false;
    for (partition_queue *q = o->queues; q < o->queues + o->broker->partitions; q++) {
        if (q->first && now >= q->resend_at) {
            if (!*q->cause)
                snprintf(q->cause, sizeof q->cause, "there is no answer");
            if (now - q->started_at >= (int64_t)o->broker->timeout_seconds * 1000)
                return fail(error, WALSIFT_ERR_TIMEOUT,
                            "the broker has not stored the message %s for %s in %" PRIu32 " s: %s",
                            q->first->id, q->first->subject, o->broker->timeout_seconds, q->cause);
            if (!o->stalled)
                cli_say("retrying a message for %s: %s", q->first->subject, q->cause);
            o->stalled = true;
            send_first(o, q);
        }
        stalled |= *q->cause != '\0';
    }
    o->stalled &= stalled;
    return WALSIFT_OK;
}

walsift_status outbox_work(outbox *o, int32_t timeout_ms, walsift_error *error)
{
    if (!o->first)
        return WALSIFT_OK;
    walsift_status status = take_answers(o, timeout_ms, error);
    if (status == WALSIFT_OK)
        status = acknowledge_stored(o, error);
    return status == WALSIFT_OK ? resend_overdue(o, error) : status;
}
