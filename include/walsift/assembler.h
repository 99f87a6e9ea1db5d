/**
 * @file
 * The assembler: turns interleaved stream blocks into ordinary transactions, in commit order.
 *
 * It is a stage: push one event, then take events until WALSIFT_AGAIN. The pushed event must stay valid until
 * then. Ordinary transactions pass through without a copy. Every row comes after a Relation event that
 * describes it, whatever other transactions did to the table meanwhile.
 */
#ifndef WALSIFT_ASSEMBLER_H
#define WALSIFT_ASSEMBLER_H

#include <walsift/event.h>

WALSIFT_BEGIN_DECLS

/** An assembler. */
typedef struct walsift_assembler walsift_assembler;

/**
 * The caller's own place for what exceeds the memory budget: one space of bytes, like a scratch file. Nothing
 * in it has to survive the process. The functions run inside calls that take events, and report a failure
 * with walsift_error_set().
 */
typedef struct walsift_spill_store {
    uint32_t struct_size; /**< sizeof, as the caller compiles it. */
    uint32_t flags;       /**< 0. */
    void *context;        /**< The first argument of each function. */
    /** Stores all of the bytes. `offset` is never past the end of what is stored. */
    walsift_status (*write)(void *context, uint64_t offset, const void *data, size_t size,
                            walsift_error *error);
    /** Gives back bytes that were written. */
    walsift_status (*read)(void *context, uint64_t offset, void *data, size_t size, walsift_error *error);
    /** Nothing stored is needed any more. May be NULL. */
    void (*clear)(void *context);
} walsift_spill_store;

/** Flags of an assembler. */
enum walsift_assembler_flag {
    /**
     * Delivers prepared transactions, which are refused otherwise. Store a Prepare before acknowledging it:
     * the server never sends its rows again.
     */
    WALSIFT_ASSEMBLER_TWO_PHASE = 1,
    /**
     * Delivers, flagged uncertain, a streamed message that a rolled-back subtransaction may have emitted.
     * Its transaction is refused otherwise.
     */
    WALSIFT_ASSEMBLER_UNCERTAIN_MESSAGES = 2,
    /**
     * Returns WALSIFT_NEED_ABORTS before a streamed transaction that has changes from subtransactions. The
     * server can omit the abort of one, so every transport that asks for streaming should set this.
     */
    WALSIFT_ASSEMBLER_ASK_FOR_ABORTS = 4
};

/** Options of an assembler. */
typedef struct walsift_assembler_options {
    uint32_t struct_size;                   /**< sizeof, as the caller compiles it. */
    uint32_t flags;                         /**< WALSIFT_ASSEMBLER_* bits. */
    const walsift_allocator *allocator;     /**< NULL means the C library's. */
    uint64_t memory_budget;                 /**< Bytes for all open transactions; 0 means 64 MiB. */
    const char *spill_directory;            /**< For an unlinked file; NULL means $TMPDIR, or /var/tmp. */
    const walsift_spill_store *spill_store; /**< Instead of that file. Its `context` is borrowed. */
    walsift_heartbeat heartbeat;            /**< Runs while it passes over many rolled-back changes. */
} walsift_assembler_options;

/** What an assembler holds. */
typedef struct walsift_assembler_counters {
    uint32_t struct_size;       /**< sizeof, as the library compiles it. */
    uint32_t open_transactions; /**< Streamed, and neither committed nor aborted. */
    uint64_t memory_bytes;      /**< Of the budget, now. */
    uint64_t spilled_bytes;     /**< Written to the spill store, in all. */
} walsift_assembler_counters;

/** Makes an assembler. */
WALSIFT_API walsift_status walsift_assembler_new(const walsift_assembler_options *options,
                                                 walsift_assembler **out, walsift_error *error);
/** Frees an assembler, and what it spilled. */
WALSIFT_API void walsift_assembler_free(walsift_assembler *assembler);

/** Hands over a parser's event. Fails with WALSIFT_ERR_USAGE until the last one is used up. */
WALSIFT_API walsift_status walsift_assembler_push(walsift_assembler *assembler, const walsift_event *event,
                                                  walsift_error *error);

/**
 * Takes the next event. A failure loses nothing, and the call may be repeated.
 *
 * @retval WALSIFT_AGAIN           Push the next event.
 * @retval WALSIFT_NEED_ABORTS     Call walsift_assembler_set_aborted(), then this again.
 * @retval WALSIFT_ERR_IO          The spill store failed, as on a full disk.
 * @retval WALSIFT_ERR_UNSUPPORTED The event needs one of the flags.
 */
WALSIFT_API walsift_status walsift_assembler_next(walsift_assembler *assembler, const walsift_event **out,
                                                  walsift_error *error);

/**
 * After WALSIFT_NEED_ABORTS, the xids of the subtransactions to ask the server about, each once. They last
 * until the next call that takes an event or resets the assembler. At other times `*count` is 0.
 */
WALSIFT_API const uint32_t *walsift_assembler_subtransactions(const walsift_assembler *assembler,
                                                              size_t *count);

/**
 * Answers WALSIFT_NEED_ABORTS with those of the xids for which `pg_xact_status()` says `aborted`, in any
 * order. Their changes are left out. There is no need to wait until the transaction is visible.
 *
 * @param xids May be NULL if `count` is 0.
 * @retval WALSIFT_ERR_USAGE Nothing was asked, or an xid is not among those asked about.
 */
WALSIFT_API walsift_status walsift_assembler_set_aborted(walsift_assembler *assembler, const uint32_t *xids,
                                                         size_t count, walsift_error *error);

/** Prepares for a new connection: drops what is unfinished, which the server sends again in full. */
WALSIFT_API void walsift_assembler_reset(walsift_assembler *assembler);

/** The counters as of now. They last until the next call on this assembler. */
WALSIFT_API const walsift_assembler_counters *walsift_assembler_get_counters(walsift_assembler *assembler);

WALSIFT_END_DECLS
#endif
