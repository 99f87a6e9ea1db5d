#include "sql.h"

#include "../common/live.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    STARTUP_TIMEOUT_MS = 10000,
    BUSY_PAUSE_MS = 10
};

static sqlite3 *database;
static const char *database_path;

void sql_refuse(const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cli_say("%s: %s", database_path, message);
    exit(EXIT_FAILURE);
}

void sql_check(int result)
{
    if (result != SQLITE_OK)
        sql_refuse("%s", sqlite3_errmsg(database));
}

void sql_open(const char *path)
{
    database_path = path;
    /* SQLite gives ":memory:" and "file:" a meaning of their own. */
    char *plain = sql_format("%s%s", *path == '/' ? "" : "./", path);
    sql_check(sqlite3_open_v2(plain, &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
    sqlite3_free(plain);
    sqlite3_busy_timeout(database, STARTUP_TIMEOUT_MS);
}

void sql_close(void)
{
    sql_check(sqlite3_close(database));
    database = NULL;
}

static int while_locked_out(void *context, int attempts)
{
    (void)context;
    if (attempts == 1000 / BUSY_PAUSE_MS)
        cli_say("%s: waiting for another program to finish writing", database_path);
    sqlite3_sleep(BUSY_PAUSE_MS);
    return !signals_ask_to_stop();
}

bool sql_is_in_transaction(void)
{
    return !sqlite3_get_autocommit(database);
}

void sql_wait_for_writers(void)
{
    sqlite3_busy_handler(database, while_locked_out, NULL);
}

/* Declares `text`, made from the arguments after `format`. */
#define FORMAT_ARGUMENTS(format)                                                                             \
    va_list arguments;                                                                                       \
    va_start(arguments, format);                                                                             \
    char *text = check_alloc(sqlite3_vmprintf(format, arguments));                                           \
    va_end(arguments)

char *sql_format(const char *format, ...)
{
    FORMAT_ARGUMENTS(format);
    return text;
}

void sql_run(const char *format, ...)
{
    FORMAT_ARGUMENTS(format);
    int result = sqlite3_exec(database, text, NULL, NULL, NULL);
    sqlite3_free(text);
    sql_check(result);
}

bool sql_try(const char *statements)
{
    int result = sqlite3_exec(database, statements, NULL, NULL, NULL);
    if (result != SQLITE_ERROR)
        sql_check(result);
    return result == SQLITE_OK;
}

static sqlite3_stmt *prepare_and_free(char *text)
{
    sqlite3_stmt *statement;
    int result = sqlite3_prepare_v2(database, text, -1, &statement, NULL);
    sqlite3_free(text);
    sql_check(result);
    return statement;
}

sqlite3_stmt *sql_prepare(const char *format, ...)
{
    FORMAT_ARGUMENTS(format);
    return prepare_and_free(text);
}

bool sql_step(sqlite3_stmt *statement)
{
    if (sqlite3_step(statement) == SQLITE_ROW)
        return true;
    sql_check(sqlite3_reset(statement));
    return false;
}

int64_t sql_number(const char *format, ...)
{
    FORMAT_ARGUMENTS(format);
    sqlite3_stmt *query = prepare_and_free(text);
    int64_t number = sql_step(query) ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_finalize(query);
    return number;
}

char *sql_text(const char *format, ...)
{
    FORMAT_ARGUMENTS(format);
    sqlite3_stmt *query = prepare_and_free(text);
    char *value = sql_step(query) ? sql_format("%s", sqlite3_column_text(query, 0)) : NULL;
    sqlite3_finalize(query);
    return value;
}

void sql_list_add(sqlite3_str *list, const char *format, ...)
{
    FORMAT_ARGUMENTS(format);
    sqlite3_str_appendf(list, "%s%s", sqlite3_str_length(list) > 0 ? ", " : "", text);
    sqlite3_free(text);
}

char *sql_finish(sqlite3_str *string)
{
    bool whole = sqlite3_str_errcode(string) == SQLITE_OK;
    char *text = sqlite3_str_finish(string);
    return whole && !text ? sql_format("") : check_alloc(text);
}
