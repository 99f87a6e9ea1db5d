/**
 * @file
 * The reader of physical WAL, for PostgreSQL 13 to 19: bytes in, checked records out.
 *
 * The reader says which position it wants, and the caller fetches it from wherever the WAL is:
 *
 *     const walsift_wal_reader_state *state = walsift_wal_reader_get_state(reader);
 *     while ((status = walsift_wal_reader_next(reader, &record, &error)) >= 0) {
 *         if (status == WALSIFT_OK) {
 *             use(record);
 *         } else if (status == WALSIFT_AGAIN) {
 *             size_t size = fetch(state->wanted, bytes);
 *             walsift_wal_reader_feed(reader, state->wanted, bytes, size, &error);
 *         } else {
 *             wait_for_more_wal();
 *         }
 *     }
 *
 * It moves straight on while records are valid. At one that is not, it asks for a few later pages. If none is
 * written, the WAL ends there. If one is, it reads the record again, as a writer may have finished it
 * meanwhile, and only then calls it damage.
 */
#ifndef WALSIFT_WAL_H
#define WALSIFT_WAL_H

#include <walsift/base.h>

WALSIFT_BEGIN_DECLS

/** How many bytes of a segment walsift_wal_identify() needs. */
enum walsift_wal_size {
    WALSIFT_WAL_HEADER_SIZE = 40
};

/** What a segment says about itself and its cluster. The caller owns it. */
typedef struct walsift_wal_segment {
    uint32_t struct_size;   /**< sizeof, as the caller compiles it. */
    uint32_t flags;         /**< 0. */
    uint64_t system_id;     /**< The cluster's system identifier. */
    walsift_lsn lsn;        /**< The position of the segment's first byte. */
    uint32_t major_version; /**< The server's major version, such as 18. */
    uint32_t segment_size;  /**< In bytes. */
    uint32_t page_size;     /**< In bytes. */
    uint32_t timeline;      /**< That of its first page, which may be an ancestor of the one in its name. */
} walsift_wal_segment;

/**
 * Reads the first bytes of a segment file. Any thread.
 *
 * @param out Its `struct_size` must be set, as by WALSIFT_INIT; the rest is filled, or zeroed.
 * @retval WALSIFT_END             They are too few, or zero: the segment is not written yet.
 * @retval WALSIFT_ERR_UNSUPPORTED It is from another version, which the message names, or another byte order.
 * @retval WALSIFT_ERR_CORRUPT     It is not the start of a WAL segment.
 */
WALSIFT_API walsift_status walsift_wal_identify(const void *data, size_t size, walsift_wal_segment *out,
                                                walsift_error *error);

/** A record whose checksum and link to the one before are right. */
typedef struct walsift_wal_record {
    uint32_t struct_size;     /**< sizeof, as the library compiles it. */
    uint32_t xid;             /**< The transaction or subtransaction that wrote it, or 0. */
    walsift_lsn lsn;          /**< Where it starts. */
    walsift_lsn end_lsn;      /**< Where to go on reading; for a segment switch, the end of the segment. */
    walsift_lsn previous_lsn; /**< Where the record before it starts. */
    uint64_t system_id;       /**< The cluster's system identifier. */
    walsift_bytes bytes;      /**< All of it, from its header on, without page headers. Not aligned. */
    walsift_bytes main_data;  /**< The part that belongs to no block. Not aligned. */
    uint32_t top_xid;         /**< In a subtransaction's first record, from version 14 on; otherwise 0. */
    uint16_t major_version;   /**< The server's major version. */
    uint8_t resource_manager; /**< Its number in the server's `rmgrlist.h`. */
    uint8_t info;             /**< The high four bits are the resource manager's kind of record. */
} walsift_wal_record;

/** Where a reader stands. */
typedef struct walsift_wal_reader_state {
    uint32_t struct_size; /**< sizeof, as the library compiles it. */
    uint32_t torn;        /**< After WALSIFT_END: 1 if a part of a record is there, 0 if the end is clean. */
    walsift_lsn wanted;   /**< After WALSIFT_AGAIN: the position to feed. */
    walsift_lsn next_record; /**< Every record that starts before this position was given or skipped. */
} walsift_wal_reader_state;

/** A WAL reader. */
typedef struct walsift_wal_reader walsift_wal_reader;

/** Flags of a WAL reader. */
enum walsift_wal_reader_flag {
    /**
     * The files are filled in order and are zero beyond their end, as those of an archive or of pg_receivewal
     * are and a server's own are not. Most damage is then recognized in the last written page too.
     */
    WALSIFT_WAL_WRITTEN_IN_ORDER = 1
};

/** Options of a WAL reader. */
typedef struct walsift_wal_reader_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< WALSIFT_WAL_* bits. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
    walsift_lsn start_lsn;              /**< Skips earlier records; 0 means the segment's start. */
} walsift_wal_reader_options;

/**
 * Makes a reader.
 *
 * @param segment Describes any one segment of the cluster. It is copied.
 * @retval WALSIFT_ERR_UNSUPPORTED The version is unknown.
 * @retval WALSIFT_ERR_USAGE       No server has such sizes, or WAL at that start.
 */
WALSIFT_API walsift_status walsift_wal_reader_new(const walsift_wal_segment *segment,
                                                  const walsift_wal_reader_options *options,
                                                  walsift_wal_reader **out, walsift_error *error);
/** Frees a reader. */
WALSIFT_API void walsift_wal_reader_free(walsift_wal_reader *reader);

/** Where the reader stands. The struct is kept current, and lasts as long as the reader. */
WALSIFT_API const walsift_wal_reader_state *walsift_wal_reader_get_state(const walsift_wal_reader *reader);

/**
 * Hands over WAL, cut anywhere, in place of what was fed before. It must stay as it is until
 * walsift_wal_reader_next() returns WALSIFT_AGAIN or WALSIFT_END.
 *
 * @param lsn  The position of the first byte: the wanted one, or an earlier one.
 * @param size 0 says that there is nothing at the wanted position: no file, or a short one.
 * @retval WALSIFT_ERR_USAGE `lsn` lies beyond the wanted position.
 */
WALSIFT_API walsift_status walsift_wal_reader_feed(walsift_wal_reader *reader, walsift_lsn lsn,
                                                   const void *data, size_t size, walsift_error *error);

/**
 * Takes the next record. One that lies within a page and a feed is not copied.
 *
 * @param out Receives the record, or NULL unless the result is WALSIFT_OK. It borrows from the reader and the
 *            fed bytes, and lasts until the next feed, next or free.
 * @retval WALSIFT_AGAIN       Feed the wanted position, freshly read.
 * @retval WALSIFT_END         Valid WAL ends here, for now. Call again to see whether it has grown.
 * @retval WALSIFT_ERR_NOMEM   Nothing is consumed; the call may be repeated.
 * @retval WALSIFT_ERR_CORRUPT The WAL is damaged or has a hole, and the error's offset is the record's LSN.
 *                             Later calls fail the same way.
 */
WALSIFT_API walsift_status walsift_wal_reader_next(walsift_wal_reader *reader, const walsift_wal_record **out,
                                                   walsift_error *error);

WALSIFT_END_DECLS
#endif
