/* Status reports to the server: when to send one, what it may say, and when the server's silence is too long.
 */
#ifndef WALSIFT_PQ_CLIENT_FEEDBACK_H
#define WALSIFT_PQ_CLIENT_FEEDBACK_H

#include "pq/context.h"

/* It starts as zero but for the context. It sends only while replication runs. */
typedef struct {
    const client_context *context;
    walsift_lsn received;  /* As last noted. */
    walsift_lsn confirmed; /* As last reported. */
    instant sent_at;
    instant heard_at;
    instant dry_at; /* When the socket was last found empty. */
    instant idle_flushed_at;
    instant ping_at; /* After `heard_at` while a reply is awaited. */
    uint32_t interval_ms;
    uint32_t silence_limit_ms;
    walsift_lsn reported;   /* The last `received` that was sent. */
    unsigned silent_losses; /* Since the stream last moved on. */
    bool synchronous;       /* Commits may be waiting for us. */
    bool paced;             /* The client sleeps between reads, so reports are gathered. */
} feedback;

/* Takes the server's wal_sender_timeout, and whether it has synchronous standbys. */
void walsift_feedback_configure(feedback *f, instant sender_timeout, bool synchronous);
void walsift_feedback_start(feedback *f);
/* For a slot that was moved without a report. */
void walsift_feedback_note_confirmed(feedback *f, walsift_lsn position);
/* Takes the stream's position, which only the thread that takes events may read. */
void walsift_feedback_note_received(feedback *f);
void walsift_feedback_send(feedback *f, bool reply_wanted);
void walsift_feedback_take_keepalive(feedback *f, const walsift_event *keepalive);

/* Notes a read, and whether it gave a message. */
void walsift_feedback_note_read(feedback *f, bool gave_message);
/* Notes that the socket is empty, and sends what is due. It fails if the server has been silent for too long.
 */
walsift_status walsift_feedback_note_dry(feedback *f, bool paced, walsift_error *error);

/* Sends what is due. */
void walsift_feedback_tend(feedback *f, instant now);
/* The same as the stream's heartbeat, whose context is the feedback. It also calls the caller's. */
void walsift_feedback_beat(void *context);
/* In strict mode, lets the stream give its idle position if that is due. True if it has one. */
bool walsift_feedback_flush_idle(feedback *f, instant now);
instant walsift_feedback_deadline(const feedback *f, bool reading);

#endif
