#include "pq/state/disk_store.h"

#include <sqlite3.h>

enum {
    APPLICATION_ID = 0x57535354, /* "WSST" */
    VERSION = 1
};

typedef enum {
    GET,
    PUT,
    REMOVE,
    NEXT,
    STATEMENT_COUNT
} statement_kind;

typedef struct {
    walsift_row_store public;
    sqlite3 *database;
    sqlite3_stmt *statements[STATEMENT_COUNT];
    buffer found; /* A copy, since the caller may hand it back in the next call. */
    char path[];
} disk_store;

static walsift_status check(const disk_store *s, int result, walsift_error *error)
{
    if (result == SQLITE_OK || result == SQLITE_DONE)
        return WALSIFT_OK;
    walsift_status status = result == SQLITE_NOMEM                                ? WALSIFT_ERR_NOMEM
                            : result == SQLITE_CORRUPT || result == SQLITE_NOTADB ? WALSIFT_ERR_CORRUPT
                                                                                  : WALSIFT_ERR_IO;
    return FAIL(error, status, "%s: %s", s->path, sqlite3_errstr(result));
}

static walsift_status execute(const disk_store *s, const char *sql, walsift_error *error)
{
    return check(s, sqlite3_exec(s->database, sql, NULL, NULL, NULL), error);
}

/* Without a transaction, each statement would take and give up the file's locks. */
static walsift_status begin(const disk_store *s, walsift_error *error)
{
    return sqlite3_get_autocommit(s->database) ? execute(s, "BEGIN", error) : WALSIFT_OK;
}

/* Gives the value of the statement's first row, or WALSIFT_END. */
static walsift_status run(disk_store *s, statement_kind kind, uint64_t space, walsift_bytes key,
                          walsift_bytes *value, walsift_error *error)
{
    TRY(begin(s, error));
    sqlite3_stmt *statement = s->statements[kind];
    sqlite3_bind_int64(statement, 1, (sqlite3_int64)space);
    sqlite3_bind_blob64(statement, 2, key.size ? key.data : "", key.size, SQLITE_STATIC);
    if (kind == PUT)
        sqlite3_bind_blob64(statement, 3, value->data, value->size, SQLITE_STATIC);
    int result = sqlite3_step(statement);
    if (result == SQLITE_ROW) {
        const void *data = sqlite3_column_blob(statement, 0);
        buffer_clear(&s->found);
        buffer_add(&s->found, data, data ? (size_t)sqlite3_column_bytes(statement, 0) : 0);
        *value = buffer_bytes(&s->found);
    }
    sqlite3_reset(statement);
    if (result == SQLITE_ROW)
        return s->found.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
    TRY(check(s, result, error));
    return WALSIFT_END;
}

static walsift_status get(void *context, uint64_t space, walsift_bytes key, walsift_bytes *value,
                          walsift_error *error)
{
    *value = (walsift_bytes){ "", 0 };
    walsift_status status = run(context, GET, space, key, value, error);
    return status == WALSIFT_END ? WALSIFT_OK : status;
}

static walsift_status put(void *context, uint64_t space, walsift_bytes key, walsift_bytes value,
                          walsift_error *error)
{
    walsift_status status = run(context, value.size ? PUT : REMOVE, space, key, &value, error);
    return status == WALSIFT_END ? WALSIFT_OK : status;
}

static walsift_status next(void *context, uint64_t space, walsift_bytes after, walsift_bytes *key,
                           walsift_error *error)
{
    return run(context, NEXT, space, after, key, error);
}

static walsift_status clear(void *context, walsift_error *error)
{
    TRY(begin(context, error));
    return execute(context, "DELETE FROM entries", error);
}

static walsift_status flush(void *context, walsift_error *error)
{
    const disk_store *s = context;
    return sqlite3_get_autocommit(s->database) ? WALSIFT_OK : execute(s, "COMMIT", error);
}

static walsift_status check_format(const disk_store *s, walsift_error *error)
{
    sqlite3_stmt *query;
    TRY(check(
        s,
        sqlite3_prepare_v2(
            s->database,
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version",
            -1, &query, NULL),
        error));
    int result = sqlite3_step(query);
    int application = sqlite3_column_int(query, 0), version = sqlite3_column_int(query, 1),
        tables = sqlite3_column_int(query, 2);
    sqlite3_finalize(query);
    TRY(check(s, result == SQLITE_ROW ? SQLITE_OK : result, error));
    if (tables > 0 && application != APPLICATION_ID)
        return FAIL(error, WALSIFT_ERR_CORRUPT, "%s is not walsift's state; name another folder", s->path);
    if (tables > 0 && version > VERSION)
        return FAIL(error, WALSIFT_ERR_UNSUPPORTED, "%s has format %d, and this build reads up to %d",
                    s->path, version, VERSION);
    /* Row memory is used at random, so a small page wastes less of a write, and a mapped one saves a read. */
    TRY(execute(
        s,
        "PRAGMA page_size = 1024; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = "
        "ON; PRAGMA secure_delete = "
        "OFF;"
        "PRAGMA mmap_size = 17179869184;"
        "PRAGMA cache_size = -65536; PRAGMA journal_size_limit = 67108864; PRAGMA wal_autocheckpoint = 65536",
        error));
    return tables > 0 ? WALSIFT_OK
                      : execute(s,
                                "BEGIN; PRAGMA application_id = 0x57535354; PRAGMA user_version = 1; CREATE "
                                "TABLE entries"
                                " (space INTEGER, key BLOB, value BLOB NOT NULL, PRIMARY KEY (space, key)) "
                                "WITHOUT ROWID; COMMIT",
                                error);
}

static walsift_status open_database(disk_store *s, walsift_error *error)
{
    static const char *const texts[STATEMENT_COUNT] = {
        [GET] = "SELECT value FROM entries WHERE space = ? AND key = ?",
        [PUT] = "REPLACE INTO entries VALUES (?, ?, ?)",
        [REMOVE] = "DELETE FROM entries WHERE space = ? AND key = ?",
        [NEXT] = "SELECT key FROM entries WHERE space = ? AND key > ? ORDER BY key LIMIT 1",
    };
    TRY(check(s,
              sqlite3_open_v2(s->path, &s->database,
                              SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL),
              error));
    TRY(execute(s, "PRAGMA locking_mode = EXCLUSIVE", error));
    TRY(check_format(s, error));
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        TRY(check(
            s,
            sqlite3_prepare_v3(s->database, texts[i], -1, SQLITE_PREPARE_PERSISTENT, &s->statements[i], NULL),
            error));
    return WALSIFT_OK;
}

walsift_status walsift_disk_store_new(const char *path, const walsift_allocator *allocator,
                                      walsift_row_store **out, walsift_error *error)
{
    *out = NULL;
    disk_store *s = walsift_alloc_zeroed(allocator, 1, sizeof *s + strlen(path) + 1);
    if (!s)
        return FAIL_NOMEM(error);
    s->public = (walsift_row_store){ sizeof s->public, 0, s, get, put, next, clear, flush };
    s->found.allocator = allocator;
    memcpy(s->path, path, strlen(path) + 1);
    walsift_status status = open_database(s, error);
    if (status == WALSIFT_OK)
        *out = &s->public;
    else
        walsift_disk_store_free(&s->public);
    return status;
}

void walsift_disk_store_free(walsift_row_store *store)
{
    disk_store *s = store ? store->context : NULL;
    if (!s)
        return;
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(s->statements[i]);
    sqlite3_close(s->database);
    walsift_buffer_free(&s->found);
    walsift_dealloc(s->found.allocator, s);
}
