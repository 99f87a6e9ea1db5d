#include "query_connection.h"

#include "../common/clock.h"
#include "../common/live.h"
#include "sql.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

void query_connection_close(query_connection *queries)
{
    PQfinish(queries->connection);
    queries->connection = NULL;
}

static bool record_failure(query_connection *queries, const char *reason)
{
    snprintf(queries->failure, sizeof queries->failure, "%.*s", (int)strcspn(reason, "\n"), reason);
    query_connection_close(queries);
    return false;
}

static bool await_socket(query_connection *queries, short events, int64_t deadline_ms)
{
    struct pollfd watched = { .fd = PQsocket(queries->connection), .events = events };
    for (;;) {
        int32_t pause_ms = live_keepalive();
        if (pause_ms < 0 || now_ms() > deadline_ms)
            return record_failure(queries, "the server did not answer in time");
        if (poll(&watched, 1, pause_ms) > 0)
            return true;
    }
}

/* The last result of what was sent. */
static PGresult *await_result(query_connection *queries, int64_t deadline_ms)
{
    PGresult *last = NULL;
    while (queries->connection) {
        if (PQisBusy(queries->connection)) {
            if (await_socket(queries, POLLIN, deadline_ms) && !PQconsumeInput(queries->connection))
                record_failure(queries, PQerrorMessage(queries->connection));
            continue;
        }
        PGresult *next = PQgetResult(queries->connection);
        if (!next && (PQresultStatus(last) == PGRES_TUPLES_OK || PQresultStatus(last) == PGRES_COMMAND_OK))
            return last;
        if (!next) {
            record_failure(queries, PQerrorMessage(queries->connection));
            break;
        }
        PQclear(last);
        last = next;
    }
    PQclear(last);
    return NULL;
}

static bool open_connection(query_connection *queries, int64_t deadline_ms)
{
    const char *const keywords[] = { "fallback_application_name", "dbname", "replication", NULL };
    const char *const values[] = { program.name, queries->conninfo, "false", NULL };
    queries->connection = PQconnectStartParams(keywords, values, 1);
    connection_print_notices(queries->connection);
    PostgresPollingStatusType next = PGRES_POLLING_WRITING;
    while (next != PGRES_POLLING_OK) {
        if (PQstatus(queries->connection) == CONNECTION_BAD)
            return record_failure(queries, PQerrorMessage(queries->connection));
        if (!await_socket(queries, next == PGRES_POLLING_READING ? POLLIN : POLLOUT, deadline_ms))
            return false;
        next = PQconnectPoll(queries->connection);
    }
    return true;
}

static bool run_command(query_connection *queries, const char *command, int64_t deadline_ms)
{
    if (!PQsendQuery(queries->connection, command))
        return record_failure(queries, PQerrorMessage(queries->connection));
    PQclear(await_result(queries, deadline_ms));
    return queries->connection != NULL;
}

/* The settings end with the transaction, since a pooler may give the session to somebody else after it. */
static bool begin(query_connection *queries, int64_t deadline_ms)
{
    char *command =
        sql_format("BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY; %s", walsift_transaction_settings());
    bool begun = run_command(queries, command, deadline_ms);
    sqlite3_free(command);
    return begun;
}

PGresult *query_connection_run(query_connection *queries, const char *query, int parameter_count,
                               const char *const *parameters, int64_t deadline_ms)
{
    /* A connection that has been idle may be dead, so its failure is worth a second try. */
    for (int tries = queries->connection ? 2 : 1; tries > 0; tries--) {
        if (!queries->connection && !open_connection(queries, deadline_ms))
            break;
        if (!begin(queries, deadline_ms))
            continue;
        if (!PQsendQueryParams(queries->connection, query, parameter_count, NULL, parameters, NULL, NULL, 0))
            record_failure(queries, PQerrorMessage(queries->connection));
        PGresult *result = await_result(queries, deadline_ms);
        if (result && run_command(queries, "COMMIT", deadline_ms))
            return result;
        PQclear(result);
    }
    return NULL;
}
