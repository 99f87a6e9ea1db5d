#include "store.h"

#include "../common/cli.h"
#include "hidden_tables.h"
#include "sql.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    APPLICATION_ID = 0x57534D52, /* "WSMR" */
    FORMAT_VERSION = 2,
    CACHE_KIB = 64 * 1024,
    KEPT_LOG_BYTES = 64 * 1024 * 1024
};

static const char bookkeeping[] =
    "CREATE TABLE _walsift_mirror (position TEXT, checkpoint BLOB);"
    "INSERT INTO _walsift_mirror DEFAULT VALUES;"
    "CREATE TABLE _walsift_tables (oid INTEGER PRIMARY KEY, name TEXT NOT NULL, stored_as TEXT NOT NULL,"
    " state TEXT NOT NULL, indexed TEXT NOT NULL DEFAULT '');";

static const char column_numbers[] =
    "CREATE TABLE _walsift_columns (oid INTEGER NOT NULL, name TEXT NOT NULL,"
    " number INTEGER NOT NULL, PRIMARY KEY (oid, name)) WITHOUT ROWID;";

static int lock = -1;
static sqlite3_value *checkpoint_at_start;

/* SQLite's own lock is free between two batches, so it cannot keep a second mirror out. */
static void take_lock(const char *path)
{
    lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
        return;
    cli_say("%s: %s", path, errno == EWOULDBLOCK ? "another walsift-mirror is using it" : strerror(errno));
    exit(EXIT_FAILURE);
}

/* Gives 0 if the file is still empty. */
static int64_t check_format(void)
{
    int64_t application = sql_number("PRAGMA application_id");
    if (application == 0 && sql_number("SELECT count(*) FROM sqlite_master") == 0)
        return 0;
    if (application != APPLICATION_ID)
        sql_refuse("this database is not a mirror; name a new file");
    int64_t version = sql_number("PRAGMA user_version");
    if (version < 1 || version > FORMAT_VERSION)
        sql_refuse("the mirror has format %" PRId64 ", and this program reads formats up to %d", version,
                   FORMAT_VERSION);
    return version;
}

void store_open(const char *path)
{
    take_lock(path);
    sql_open(path);
    int64_t version = check_format();
    /* In WAL mode readers never wait. The legacy rename leaves their views pointing at a name. */
    sql_run("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA legacy_alter_table = ON; PRAGMA secure_delete = OFF; PRAGMA cache_size = -%d;"
            "PRAGMA journal_size_limit = %d",
            CACHE_KIB, KEPT_LOG_BYTES);
    if (version < FORMAT_VERSION)
        sql_run("BEGIN IMMEDIATE; PRAGMA application_id = %d; PRAGMA user_version = %d; %s %s COMMIT",
                APPLICATION_ID, FORMAT_VERSION, version == 0 ? bookkeeping : "", column_numbers);

    sqlite3_stmt *query = sql_prepare("SELECT checkpoint FROM _walsift_mirror");
    if (!sql_step(query))
        sql_refuse("the mirror has lost its checkpoint; name a new file");
    checkpoint_at_start = check_alloc(sqlite3_value_dup(sqlite3_column_value(query, 0)));
    sqlite3_finalize(query);
}

void store_close(void)
{
    sqlite3_value_free(checkpoint_at_start);
    sql_close();
    /* Not before now: closing any descriptor of a file gives up the locks that SQLite has on it. */
    close(lock);
}

walsift_bytes store_checkpoint(void)
{
    const char *data = sqlite3_value_blob(checkpoint_at_start);
    return (walsift_bytes){ data, (size_t)sqlite3_value_bytes(checkpoint_at_start) };
}

void store_begin_batch(void)
{
    if (!sql_is_in_transaction())
        sql_run("BEGIN IMMEDIATE");
}

void store_commit_batch(walsift_bytes checkpoint, walsift_lsn position)
{
    char text[WALSIFT_LSN_TEXT_SIZE];
    sqlite3_stmt *update = sql_prepare("UPDATE _walsift_mirror SET position = %Q, checkpoint = ?",
                                       walsift_lsn_format(position, text));
    sql_check(sqlite3_bind_blob64(update, 1, checkpoint.data, checkpoint.size, SQLITE_STATIC));
    sql_step(update);
    sqlite3_finalize(update);
    hidden_before_commit();
    sql_run("COMMIT");
}

void store_undo_batch(void)
{
    sql_run("ROLLBACK");
    hidden_after_rollback();
}
