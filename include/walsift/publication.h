/**
 * @file
 * Publications that are derived from a stream's specs, so that the server drops what no spec wants.
 *
 * The client does all of this with WALSIFT_CLIENT_CREATE_PUBLICATION. These calls are for another transport,
 * and for a program that runs the SQL itself. They go by the stream's catalog.
 */
#ifndef WALSIFT_PUBLICATION_H
#define WALSIFT_PUBLICATION_H

#include <walsift/stream.h>

WALSIFT_BEGIN_DECLS

/** A publication counts as derived while its comment starts with this. */
#define WALSIFT_PUBLICATION_COMMENT "Derived by walsift"

/** Flags of the calls below. */
enum walsift_publication_flag {
    /** A stream with neither specs nor a router needs every table. Otherwise it takes what is sent. */
    WALSIFT_PUBLICATION_ALL_TABLES = 1,
    /** For a check: the facts of all tables have just been read. */
    WALSIFT_PUBLICATION_FRESH_FACTS = 2
};

/**
 * Gives the statements that create a publication for the stream's specs, or else for its routes. It takes
 * from the tables that the catalog has as published, so fill that as for `FOR ALL TABLES`.
 *
 * With `name` NULL, they widen the derived publications that the facts show, and are empty if there is no
 * need. They are one line, which lasts until the next call of this header on the stream.
 *
 * @retval WALSIFT_ERR_BIND A table has no replica identity, so the application's updates would fail. `*sql`
 *                          then sets that to FULL first, or is NULL where that does not help.
 */
WALSIFT_API walsift_status walsift_stream_publication_sql(walsift_stream *stream, const char *name,
                                                          uint32_t flags, const char **sql,
                                                          walsift_error *error);

/**
 * Refuses the specs that need tables, rows or actions which a derived publication does not send. A route
 * fails alone. Call it with fresh facts before walsift_stream_check_specs(), and whenever those are read
 * again. Without fresh facts it looks only at new and changed routes, and is cheap if there are none. Call it
 * only while the stream has no event to give.
 *
 * @retval WALSIFT_NEED_FACTS Such a route seems to need more. The next call with fresh facts decides.
 * @retval WALSIFT_ERR_BIND   The stream's own specs need more. The message says how to mend that.
 */
WALSIFT_API walsift_status walsift_stream_check_publication(walsift_stream *stream, uint32_t flags,
                                                            walsift_error *error);

WALSIFT_END_DECLS
#endif
