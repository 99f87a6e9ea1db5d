#include "examples/mirror_fixture.h"

#include <locale.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

test_server *mirror_server(const char *setup)
{
    test_server *s = server_new(&(server_options){ .settings = "logical_decoding_work_mem = 64kB" });
    server_sql(s, "%s", setup);
    return s;
}

const char *mirror_path(void)
{
    return scratch_path("mirror.db");
}

const char *mirror_command(const test_server *s, const char *more)
{
    return format_text("exec walsift-mirror -d '%s' -S s --publication p %s '%s'", s->conninfo, more,
                       mirror_path());
}

test_process *mirror_start(const test_server *s, const char *more)
{
    return process_start(ARGS("sh", "-c", mirror_command(s, more)), NULL);
}

process_result mirror_try(test_server *s, const char *more)
{
    return process_wait(mirror_start(s, format_text("-E %s %s", server_lsn_text(s), more)),
                        (double)test_size(PATIENCE));
}

const char *mirror_run(test_server *s, const char *more)
{
    process_result result = mirror_try(s, more);
    process_require_success("walsift-mirror", result);
    return result.err.data;
}

const char *mirror_stop(test_process *p)
{
    process_signal(p, SIGTERM);
    process_result result = process_wait(p, PATIENCE);
    process_require_success("walsift-mirror", result);
    return result.err.data;
}

void expect_mirror_exit(process_result result, int status, const char *part)
{
    cr_expect(result.status == status && strstr(result.err.data, part), "wanted %d and \"%s\", got %d and %s",
              status, part, result.status, result.err.data);
}

void mirror_erase(test_server *s)
{
    server_await(s, "SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE active)");
    server_sql(s, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
    unlink(mirror_path());
    unlink(format_text("%s-wal", mirror_path()));
    unlink(format_text("%s-shm", mirror_path()));
}

sqlite3 *mirror_connect(void)
{
    sqlite3 *database;
    if (sqlite3_open(mirror_path(), &database) != SQLITE_OK)
        fail_test("cannot open the mirror");
    sqlite3_busy_timeout(database, PATIENCE * 1000);
    return database;
}

static int add_row(void *rows, int count, char **values, char **names)
{
    (void)names;
    for (int i = 0; i < count; i++)
        blob_printf(rows, "%s%c", values[i] ? values[i] : "", i + 1 < count ? '|' : '\n');
    return 0;
}

const char *mirror_rows(const char *sql)
{
    blob rows = { 0 };
    blob_add(&rows, "", 0);
    sqlite3 *database = mirror_connect();
    if (sqlite3_exec(database, sql, add_row, &rows, NULL) != SQLITE_OK)
        blob_printf(&rows, "%s", sqlite3_errmsg(database));
    sqlite3_close(database);
    return blob_keep(rows).data;
}

void mirror_await(test_process *p, const char *sql, const char *rows)
{
    /* A reader that came before the switch to WAL mode could be in its way. */
    const char *log = format_text("%s-wal", mirror_path());
    for (deadline d = deadline_in(PATIENCE); access(log, F_OK) != 0 || strcmp(mirror_rows(sql), rows) != 0;) {
        if (!process_running(p) || !deadline_pause(&d))
            fail_test("%s gives %s, not %s%s", sql, mirror_rows(sql), rows, file_tail(p->err_path));
    }
}

void expect_mirror_rows(const char *sql, const char *rows)
{
    expect_same_lines(sql, mirror_rows(sql), rows);
}

static void add_real(blob *line, double number)
{
    blob_printf(line, "real %a|", number == 0 ? 0.0 : number);
}

/* strtod() wants the locale's decimal point. */
static double read_real(const char *text)
{
    int whole = (int)strcspn(text, ".");
    return strtod(text[whole]
                      ? format_text("%.*s%s%s", whole, text, localeconv()->decimal_point, text + whole + 1)
                      : text,
                  NULL);
}

static void add_source_value(blob *line, const PGresult *result, int row, int column)
{
    const char *text = PQgetvalue(result, row, column);
    Oid type = PQftype(result, column);
    if (PQgetisnull(result, row, column))
        blob_printf(line, "null|");
    else if (type == 16)
        blob_printf(line, "integer %d|", *text == 't');
    else if (type == 17)
        blob_printf(line, "blob %s|", text + 2);
    else if (type == 20 || type == 21 || type == 23 || type == 26)
        blob_printf(line, "integer %s|", text);
    else if ((type == 700 || type == 701) && !isnan(read_real(text)))
        add_real(line, read_real(text));
    else
        blob_printf(line, "text %s|", text);
}

static void add_mirror_value(blob *line, sqlite3_stmt *query, int column)
{
    int type = sqlite3_column_type(query, column);
    if (type == SQLITE_NULL) {
        blob_printf(line, "null|");
    } else if (type == SQLITE_FLOAT) {
        add_real(line, sqlite3_column_double(query, column));
    } else if (type == SQLITE_BLOB) {
        const unsigned char *bytes = sqlite3_column_blob(query, column);
        blob_printf(line, "blob ");
        for (int i = 0; i < sqlite3_column_bytes(query, column); i++)
            blob_printf(line, "%02x", bytes[i]);
        blob_printf(line, "|");
    } else {
        blob_printf(line, "%s %s|", type == SQLITE_TEXT ? "text" : "integer",
                    sqlite3_column_text(query, column));
    }
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Each line ends with a zero byte. It frees them. */
static blob sorted(blob lines, size_t count)
{
    if (!lines.data)
        fail_test("there are no lines to sort");
    const char **starts = test_memory(count * sizeof *starts);
    for (size_t i = 0, at = 0; i < count; at += strlen(starts[i++]) + 1)
        starts[i] = lines.data + at;
    qsort(starts, count, sizeof *starts, compare_lines);
    blob text = { 0 };
    for (size_t i = 0; i < count; i++)
        blob_printf(&text, "%s\n", starts[i]);
    blob_free(&lines);
    return text;
}

static blob describe_source(test_server *s, const char *query)
{
    PGresult *result = PQexec(s->connection, query);
    if (PQresultStatus(result) != PGRES_TUPLES_OK)
        fail_test("%s: %s", query, PQerrorMessage(s->connection));
    blob lines = { 0 };
    for (int row = -1; row < PQntuples(result); row++) {
        for (int column = 0; column < PQnfields(result); column++) {
            if (row < 0)
                blob_printf(&lines, "#%s", PQfname(result, column));
            else
                add_source_value(&lines, result, row, column);
        }
        blob_add(&lines, "", 1);
    }
    size_t count = (size_t)PQntuples(result) + 1;
    PQclear(result);
    return sorted(lines, count);
}

static blob describe_mirror(const char *table)
{
    sqlite3 *database = mirror_connect();
    sqlite3_stmt *query;
    char *sql = sqlite3_mprintf("SELECT * FROM \"%w\"", table);
    if (sqlite3_prepare_v2(database, sql, -1, &query, NULL) != SQLITE_OK)
        fail_test("%s: %s", sql, sqlite3_errmsg(database));
    blob lines = { 0 };
    size_t count = 0;
    do {
        for (int column = 0; column < sqlite3_column_count(query); column++) {
            if (count == 0)
                blob_printf(&lines, "#%s", sqlite3_column_name(query, column));
            else
                add_mirror_value(&lines, query, column);
        }
        blob_add(&lines, "", 1);
        count++;
    } while (sqlite3_step(query) == SQLITE_ROW);
    sqlite3_finalize(query);
    sqlite3_free(sql);
    sqlite3_close(database);
    return sorted(lines, count);
}

void expect_mirrored_as(test_server *s, const char *table, const char *query)
{
    blob got = describe_mirror(table);
    blob want = describe_source(s, query);
    expect_same_lines(query, got.data, want.data);
    blob_free(&got);
    blob_free(&want);
}

void expect_mirrored(test_server *s, const char *tables)
{
    for (const char *at = tables; *at; at += strspn(at, " ")) {
        const char *table = format_text("%.*s", (int)strcspn(at, " "), at);
        expect_mirrored_as(s, table, format_text("TABLE %s", table));
        at += strlen(table);
    }
}
