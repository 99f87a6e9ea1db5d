/**
 * @file
 * The second library, walsift-pq: replication slots, and a client that feeds a stream from a live server.
 *
 * Failures come in three classes. WALSIFT_ERR_RETRY may pass by itself, and a client retries it for you.
 * WALSIFT_ERR_RESYNC means that changes are gone. Everything else needs somebody to act, as its message says.
 */
#ifndef WALSIFT_PQ_H
#define WALSIFT_PQ_H

#include <walsift/walsift.h>

WALSIFT_BEGIN_DECLS

/** Flags of a new slot. */
enum walsift_slot_flag {
    WALSIFT_SLOT_TEMPORARY = 1, /**< It goes with the connection, so only a client can make one. */
    WALSIFT_SLOT_TWO_PHASE = 2, /**< It sends prepared transactions at their PREPARE. PostgreSQL 15. */
    WALSIFT_SLOT_FAILOVER = 4   /**< Standbys can keep a copy of it. PostgreSQL 17. */
};

/** Names a slot to create or drop. */
typedef struct walsift_slot_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< WALSIFT_SLOT_* bits. */
    const walsift_allocator *allocator; /**< NULL means the C library's. libpq always uses that. */
    const char *conninfo;               /**< As libpq takes it; NULL means its defaults. */
    const char *slot;                   /**< Required. */
    uint32_t timeout_ms;                /**< For the command itself; 0 means no limit. */
    uint32_t reserved;                  /**< 0. */
} walsift_slot_options;

/**
 * Creates a pgoutput slot, and blocks until it is there. The server first waits for every open writing
 * transaction in the cluster. Create publications before the slot. Any thread.
 *
 * @param start Receives the position from which the slot holds changes; may be NULL.
 * @retval WALSIFT_ERR_TIMEOUT The creation was cancelled, and left nothing behind.
 * @retval WALSIFT_ERR_SERVER  With SQLSTATE 42710, the slot exists.
 */
WALSIFT_API walsift_status walsift_slot_create(const walsift_slot_options *options, walsift_lsn *start,
                                               walsift_error *error);

/**
 * Drops a slot, and blocks until it is gone. If it is in use, that waits for its reader to leave. Any thread.
 *
 * @retval WALSIFT_ERR_SERVER With SQLSTATE 42704, there is no such slot.
 */
WALSIFT_API walsift_status walsift_slot_drop(const walsift_slot_options *options, walsift_error *error);

/**
 * SQL that makes a connection of your own print values as the stream does, for fetching what the server left
 * out. It also leaves only pg_catalog in the search path, and has row security fail a query rather than hide
 * rows. Its last statement gives one row. The string is static. Any thread.
 *
 * The settings last for the session, so behind a transaction pooler use walsift_transaction_settings().
 */
WALSIFT_API const char *walsift_connection_settings(void);

/**
 * The same for one transaction only, so that nothing stays behind in a pooler's session. Send it after BEGIN,
 * and await its result before you send your queries, because it changes how they are read.
 */
WALSIFT_API const char *walsift_transaction_settings(void);

/** A replication client. It starts no thread, and works only inside its calls. */
typedef struct walsift_client walsift_client;

/** Flags of a client. */
enum walsift_client_flag {
    /** Creates the slot if it is missing; never after a checkpoint or a reconnect. A notice says so. */
    WALSIFT_CLIENT_CREATE_SLOT = 1 << 0,
    /**
     * Has large transactions sent while they run, so that the server need not spill them. With
     * WALSIFT_CLIENT_MESSAGES it is left off, with a notice, unless the stream accepts uncertain messages.
     * PostgreSQL 14.
     */
    WALSIFT_CLIENT_STREAMING = 1 << 1,
    WALSIFT_CLIENT_BINARY = 1 << 2,   /**< Asks for values in binary form. PostgreSQL 14. */
    WALSIFT_CLIENT_MESSAGES = 1 << 3, /**< Asks for pg_logical_emit_message() messages. PostgreSQL 14. */
    /** Leaves out changes that were replicated to the server. PostgreSQL 16. */
    WALSIFT_CLIENT_ORIGIN_NONE = 1 << 4,
    WALSIFT_CLIENT_NO_RECONNECT =
        1 << 5, /**< Returns WALSIFT_ERR_RETRY; the next call then connects again. */
    /** Gives up WALSIFT_CLIENT_BINARY, with a notice, at a type that walsift cannot print from binary form.
     */
    WALSIFT_CLIENT_PRINTABLE = 1 << 6,
    /**
     * The caller reads no facts about single columns. While the catalog is out of reach, the stream then goes
     * on where walsift_stream_can_do_without_facts() allows it.
     */
    WALSIFT_CLIENT_FEW_FACTS = 1 << 7,
    /**
     * Derives a missing publication from the specs or the routes, as walsift/publication.h does, and creates
     * it before a new slot. It needs WALSIFT_CLIENT_CREATE_SLOT, and refuses to do so for a slot that exists.
     */
    WALSIFT_CLIENT_CREATE_PUBLICATION = 1 << 8,
    /**
     * Reads a backlog through SQL, which is several times faster: in ranges, on temporary copies of the slot,
     * and on up to `copy_workers` connections. The events are the same. Where it cannot, it streams and says
     * why.
     */
    WALSIFT_CLIENT_CATCH_UP = 1 << 9
};

/**
 * Gives the password for each new connection, as short-lived tokens need. It is optional, since libpq also
 * reads its password file each time. The layout is frozen, and `context` must outlive the client.
 */
typedef struct walsift_password_source {
    void *context; /**< The argument of `get`. */
    /**
     * Runs inside any call that uses the connections, and must not call the client. The string is copied at
     * once. NULL leaves the password to the conninfo.
     */
    const char *(*get)(void *context);
} walsift_password_source;

/** Options of a client. */
typedef struct walsift_client_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< WALSIFT_CLIENT_* bits. */
    const walsift_allocator *allocator; /**< NULL means the C library's. libpq always uses that. */
    const char *conninfo;               /**< As libpq takes it; NULL means its defaults. */
    const char *slot;                   /**< Required. */
    const char *const *publications;    /**< Raw names; at least one. */
    uint32_t publication_count;         /**< Length of `publications`. */
    uint32_t slot_flags;                /**< WALSIFT_SLOT_* bits, for a slot that it creates. */
    /** The stream's options, or NULL. The client sets the framing, the catalog and the allocator, and calls
     * the `heartbeat` after its own. */
    const walsift_stream_options *stream;

    uint32_t connect_timeout_ms; /**< 0 means the conninfo's `connect_timeout`, or 30 s. */
    uint32_t slot_timeout_ms;    /**< For creating the slot; 0 means no limit. */
    /** Silence that counts as a dead connection; 0 means `wal_sender_timeout` plus 4 to 15 s. */
    uint32_t receive_timeout_ms;
    /** Longest time between two status reports; 0 means 10 s. A quarter of `wal_sender_timeout` caps it. */
    uint32_t status_interval_ms;
    /** Shortest time between two Position events; 0 means 1 s, or none with synchronous standbys. */
    uint32_t idle_interval_ms;
    uint32_t reconnect_min_ms;     /**< The first wait before connecting again; 0 means 50 ms. */
    uint32_t reconnect_max_ms;     /**< The wait doubles up to this; 0 means 5 s. */
    uint32_t reconnect_timeout_ms; /**< Returns WALSIFT_ERR_RETRY after so long an outage; 0 means never. */

    /* With WALSIFT_STREAM_SYNC, a client that creates its slot first copies the tables. */
    uint32_t copy_workers;     /**< Connections that copy, at most 64; 0 means 2. */
    uint32_t poll_interval_ms; /**< Between looks at the publications; 0 means 5 s. */
    uint64_t copy_split_bytes; /**< Workers share a table that is larger; 0 means 64 MiB. */

    walsift_password_source password; /**< Overrides the conninfo's. */
    /** Without a checkpoint or table sync, leaves out for good what commits before this; 0 means nothing. */
    walsift_lsn start_lsn;
    /** The most WAL in one range of a catch-up; 0 means 256 MiB. A backlog of a 64th of it is worth one. */
    uint64_t catch_up_range_bytes;
} walsift_client_options;

/** What to wait for on a descriptor. */
enum walsift_wait_flag {
    WALSIFT_WAIT_READ = 1, /**< Until it is readable. */
    WALSIFT_WAIT_WRITE = 2 /**< Until it is writable. */
};

/** A descriptor to wait on. The layout is frozen. */
typedef struct walsift_descriptor {
    int32_t descriptor; /**< The client's own: never read, write or close it. */
    uint32_t events;    /**< WALSIFT_WAIT_* bits. */
} walsift_descriptor;

/** What an event loop waits for before it calls the client again: any one of these. */
typedef struct walsift_watch {
    uint32_t struct_size;                  /**< sizeof, as the library compiles it. */
    uint32_t descriptor_count;             /**< Length of `descriptors`. */
    const walsift_descriptor *descriptors; /**< Wait level-triggered. */
    int32_t timeout_ms;                    /**< Until the next deadline; never negative. */
    uint32_t reserved;                     /**< 0. */
} walsift_watch;

/** Where a client stands. The stream has the other counters. */
typedef struct walsift_client_counters {
    uint32_t struct_size;  /**< sizeof, as the library compiles it. */
    uint32_t replicating;  /**< 1 while replication runs. */
    walsift_lsn confirmed; /**< The last position sent to the server as flushed. */
    uint64_t reconnects;   /**< Times that replication has started again. */
    /** The WAL that the slot makes the server keep, as of the last look at the publications. */
    uint64_t retained_wal_bytes;
    /** How much more WAL may be written before the server invalidates the slot; -1 without a bound. */
    int64_t wal_room_bytes;
    uint32_t catching_up; /**< 1 while a backlog is read through SQL. */
    uint32_t reserved;    /**< 0. */
} walsift_client_counters;

/** How bad a problem is. */
enum walsift_severity {
    WALSIFT_SEVERITY_WARNING = 1, /**< It works, but at a risk. */
    WALSIFT_SEVERITY_ERROR = 2    /**< It cannot work, at once or at some later change. */
};

/** One finding of walsift_client_check(). Control characters in its texts are written as `\\xNN`. */
typedef struct walsift_problem {
    uint32_t struct_size; /**< sizeof, as the library compiles it. */
    uint32_t severity;    /**< A WALSIFT_SEVERITY_* value. */
    const char *sqlstate; /**< The nearest SQLSTATE; may be empty. */
    const char *message;  /**< What is wrong. */
    const char *sql;      /**< Statements that mend it; NULL if SQL cannot. */
} walsift_problem;

/** Makes a client. It connects when it is first asked for an event. */
WALSIFT_API walsift_status walsift_client_new(const walsift_client_options *options, walsift_client **out,
                                              walsift_error *error);

/** Closes a client that no other thread uses any more, waiting up to a second, and frees it. */
WALSIFT_API void walsift_client_free(walsift_client *client);

/** As walsift_filter_add_spec(). Connecting refuses a spec that covers no published table. */
WALSIFT_API walsift_status walsift_client_add_spec(walsift_client *client, const walsift_spec *spec,
                                                   walsift_error *error);

/**
 * Blocks while it finds all that stands in the way of this client, with its specs and routes. It creates and
 * changes nothing on the server. Call it only before the client connects. A server that cannot be reached is
 * a problem, and no failure.
 */
WALSIFT_API walsift_status walsift_client_check(walsift_client *client, walsift_error *error);

/**
 * Blocks while it derives the SQL that creates the client's missing publication, or that widens a derived one
 * for its specs and routes. It is empty if there is nothing to do, and lasts until the next call on the
 * client. Nothing changes on the server. The client needs WALSIFT_CLIENT_CREATE_PUBLICATION, and must not
 * have connected. It fails as connecting, or walsift_stream_publication_sql(), does.
 */
WALSIFT_API walsift_status walsift_client_publication_sql(walsift_client *client, const char **sql,
                                                          walsift_error *error);

/** A problem of the last check, or NULL past the last. It lasts until the client is checked again or
 * connects. */
WALSIFT_API const walsift_problem *walsift_client_problem_at(const walsift_client *client, uint32_t index);

/**
 * The client's stream, which the client owns: for checkpoints, counters, and its filter, router and sync.
 * Leave attaching, feeding, taking and resetting to the client.
 */
WALSIFT_API walsift_stream *walsift_client_stream(walsift_client *client);

/**
 * The facts that the client has read from the server. The catalog lasts as long as the client, and changes
 * only inside calls that take an event; no other thread may read it then.
 */
WALSIFT_API const walsift_catalog *walsift_client_catalog(const walsift_client *client);

/**
 * Does what can be done without blocking (except that libpq looks up host names), and takes the next event.
 * The event lasts until the next call that takes one, or closes the client.
 *
 * It fails as walsift_stream_next() does, and unless that is final the connection stays open. The server's
 * notices, and lost connections, come as Notice events.
 *
 * @retval WALSIFT_AGAIN      Wait as walsift_client_get_watch() says.
 * @retval WALSIFT_END        The stream's `end_lsn` is reached: acknowledge, then close. Or it is closed.
 * @retval WALSIFT_ERR_RETRY  The first connection failed, or reconnecting is off or timed out. The next
 *                            call tries again.
 * @retval WALSIFT_ERR_RESYNC The slot is missing or lost, or the server lacks what was delivered. This is
 * final.
 * @retval WALSIFT_ERR_SERVER The server refused for another reason. This is final too.
 */
WALSIFT_API walsift_status walsift_client_next(walsift_client *client, const walsift_event **out,
                                               walsift_error *error);

/**
 * What to wait for after WALSIFT_AGAIN. Any other call on the client may close these descriptors and reuse
 * their numbers, so stop watching them first. Only acknowledging and interrupting are exempt. The struct
 * lasts as the descriptors do.
 */
WALSIFT_API const walsift_watch *walsift_client_get_watch(walsift_client *client);

/**
 * As walsift_client_next(), but blocks until there is an event. Under load it sleeps for up to 2 ms between
 * reads, which saves most of the CPU time; a quiet stream never does.
 *
 * @param timeout_ms Negative means no limit.
 * @retval WALSIFT_AGAIN       The time is up.
 * @retval WALSIFT_INTERRUPTED walsift_client_interrupt() was called.
 */
WALSIFT_API walsift_status walsift_client_wait(walsift_client *client, int32_t timeout_ms,
                                               const walsift_event **out, walsift_error *error);

/** Makes the current or the next walsift_client_wait() return. Any thread, or a signal handler. */
WALSIFT_API void walsift_client_interrupt(walsift_client *client);

/** As walsift_stream_ack(), and wakes a waiting client to tell the server. Cheap. Any thread. */
WALSIFT_API walsift_status walsift_client_ack(walsift_client *client, walsift_lsn position,
                                              walsift_error *error);

/** As walsift_stream_complete(), and wakes a waiting client to tell the server. Any thread. */
WALSIFT_API walsift_status walsift_client_complete(walsift_client *client, walsift_lsn position,
                                                   walsift_error *error);

/** As walsift_route_ack(), and wakes a waiting client to tell the server. Any thread. */
WALSIFT_API walsift_status walsift_client_ack_route(walsift_client *client, walsift_route *route,
                                                    walsift_lsn position, walsift_error *error);

/**
 * Keeps the connection alive, without reading, while the caller cannot take events. It never blocks, and the
 * last event stays valid. If the server is shutting down it disconnects, so as not to hold that up. Any
 * thread, except while an event loop waits on the client's descriptors.
 *
 * @return Milliseconds until it should be called again.
 */
WALSIFT_API int32_t walsift_client_keepalive(walsift_client *client);

/**
 * Confirms what is acknowledged, waits for the server to take note and release the slot, and disconnects for
 * good. What walsift_client_next() gives after that is a Discard, if a transaction is open, and WALSIFT_END.
 *
 * @param timeout_ms Negative means no limit.
 * @retval WALSIFT_ERR_RETRY   There was no connection to confirm it on, so some changes will come again.
 * @retval WALSIFT_ERR_TIMEOUT The server did not answer in time, so they may.
 */
WALSIFT_API walsift_status walsift_client_close(walsift_client *client, int32_t timeout_ms,
                                                walsift_error *error);

/** The counters as of now. They last until the next call on this client. */
WALSIFT_API const walsift_client_counters *walsift_client_get_counters(walsift_client *client);

WALSIFT_END_DECLS
#endif
