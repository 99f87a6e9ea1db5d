/* Looks at the publications every few seconds, and keeps the list of their tables, which copies use too. */
#ifndef WALSIFT_PQ_POLL_PUBLICATION_POLL_H
#define WALSIFT_PQ_POLL_PUBLICATION_POLL_H

#include "pq/poll/table_changes.h"

typedef enum {
    POLL_IDLE,
    POLL_CONNECTING,
    POLL_LOOKING,
    POLL_LISTING,
    POLL_COMMITTING
} poll_state;

/* What a list is read under. */
typedef struct {
    char signature[64];
    uint64_t stores; /* The count of the known objects before its snapshot was taken. */
} list_origin;

/* The session is closed while it is idle. */
typedef struct {
    const client_context *context;
    poll_state state;
    session session;
    published_tables tables;
    table_changes changes;
    list_origin origin;
    bool is_applied; /* The sync has heard of all in `tables`. */
    instant due_at;
    instant polled_at;
    uint64_t surprises;   /* The sync's count when the last poll began. */
    bool after_end;       /* The last poll began after the stream had ended. */
    unsigned failures;    /* Since one last got through. */
    bool has_fresh_facts; /* The specs have yet to be compared with them. */
    bool is_awaited;      /* The next poll decides about a route. */
} publication_poll;

void walsift_poll_init(publication_poll *p, const client_context *context);
void walsift_poll_free(publication_poll *p);

/* When the next poll should begin; NEVER once the stream has ended and needs no more. */
instant walsift_poll_due_at(const publication_poll *p, bool ended);

/*
 * Begins a poll, or goes on with it. WALSIFT_OK if it has moved. Table sync must be ready. A failure that
 * need not stop the stream becomes a notice, and the poll is tried again later. `error` is required.
 */
walsift_status walsift_poll_step(publication_poll *p, bool ended, walsift_error *error);

/* Fails with WALSIFT_ERR_RETRY when the client has to connect again, for the reason in sender_cache.h. */
walsift_status walsift_poll_check_sender(publication_poll *p, walsift_lsn confirmed, walsift_error *error);

/* Between polls, refuses the specs that a derived publication does not serve. It can make a poll due. */
walsift_status walsift_poll_check_specs(publication_poll *p, walsift_error *error);

/* Gives up a poll that is under way, and makes the next one due. */
void walsift_poll_reset(publication_poll *p);

/* The same, since DDL during a copy shows only to a poll after it. */
void walsift_poll_after_copy(publication_poll *p);

/* Whether the list holds for a look. If not, the session has to read another. */
bool walsift_poll_has_list(const publication_poll *p, const catalog_look *look, list_origin *origin);

/* Takes the results of walsift_published_add_queries() for that. */
walsift_status walsift_poll_take_list(publication_poll *p, const session *s, const list_origin *origin,
                                      walsift_lsn position, walsift_error *error);

#endif
