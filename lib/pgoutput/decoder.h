/* Turns whole pgoutput messages into events, and checks their order. Framing is the parser's job. */
#ifndef WALSIFT_PGOUTPUT_DECODER_H
#define WALSIFT_PGOUTPUT_DECODER_H

#include "pgoutput/definitions.h"
#include "pgoutput/row.h"

typedef enum {
    BETWEEN_TRANSACTIONS = 1,
    IN_TRANSACTION = 2,
    IN_PREPARED = 4,
    IN_BLOCK = 8
} decoder_place;

typedef struct {
    /*
     * The frequent kinds have an event each, so that no message has to clear the fields of another kind.
     * `row` also holds what is known of the open transaction.
     */
    walsift_event row;
    decoder_place place;
    walsift_value *values;
    definitions definitions;
    uint32_t keys_known_from; /* The earliest `key_known_from` among the definitions, or 0. */
    walsift_event begin;
    walsift_event commit;
    walsift_event other;

    size_t value_capacity;
    const walsift_relation **truncated;
    size_t truncated_capacity;
    const walsift_allocator *allocator;
    const walsift_catalog *catalog;
} decoder;

enum {
    BEGIN_BYTES = 21,
    COMMIT_BYTES = 26
};

void walsift_decoder_init(decoder *d, const walsift_allocator *allocator, const walsift_catalog *catalog);
void walsift_decoder_free(decoder *d);

/* Forgets unfinished transactions. */
void walsift_decoder_reset(decoder *d);

/*
 * Decodes the message that fills `c`; the frame's fields are the caller's to set. A failure changes nothing,
 * and leaves `c` at the fault. If the event is a Discard, the message is still to be decoded.
 */
walsift_status walsift_decoder_read(decoder *d, cursor *c, walsift_event **out, walsift_error *error);

/* Fails if input that ends here ends inside a transaction. */
walsift_status walsift_decoder_check_end(const decoder *d, walsift_error *error);

/*
 * For a relation whose facts are settled. If they left its primary key in doubt, a later transaction gets a
 * definition with that key, since the server need not describe the table again.
 */
void walsift_decoder_await_key(decoder *d, const walsift_relation *relation);
COLD void walsift_decoder_renew_keys(decoder *d, uint32_t xid);

static inline void decoder_open(decoder *d, decoder_place place, const walsift_event *opener)
{
    if (UNLIKELY(d->keys_known_from))
        walsift_decoder_renew_keys(d, opener->xid);
    d->place = place;
    d->row.xid = opener->xid;
    d->row.commit_lsn = opener->commit_lsn;
    d->row.commit_time = opener->commit_time;
    d->row.sequence = 0;
    d->row.subxid = 0;
}

/* These two take a message whose size and place the caller has checked. */
static inline walsift_event *decode_begin(decoder *d, const uint8_t *message)
{
    d->begin.commit_lsn = load_u64(message + 1);
    d->begin.commit_time = (walsift_time)load_u64(message + 9);
    d->begin.xid = load_u32(message + 17);
    decoder_open(d, IN_TRANSACTION, &d->begin);
    return &d->begin;
}

static inline walsift_event *decode_commit(decoder *d, const uint8_t *message)
{
    d->commit.xid = d->row.xid;
    d->commit.commit_lsn = load_u64(message + 2);
    d->commit.position = d->commit.end_lsn = load_u64(message + 10);
    d->commit.commit_time = (walsift_time)load_u64(message + 18);
    d->place = BETWEEN_TRANSACTIONS;
    return &d->commit;
}

#endif
