/* The settings that are pinned on every connection. */
#include "pq/connection/session.h"

/* Those that bear on a value's text, or on which rows a query sees. */
#define VALUE_SETTINGS(SET)                                                                                  \
    SET "DateStyle = 'ISO, YMD';" SET "TimeZone = 'UTC';" SET "IntervalStyle = postgres;" SET                \
        "extra_float_digits = 3;" SET "bytea_output = hex;" SET "search_path = pg_catalog;" SET              \
        "quote_all_identifiers = off;" SET "standard_conforming_strings = on;" SET "array_nulls = on;" SET   \
        "transform_null_equals = off;" SET "row_security = off;" SET                                         \
        "default_transaction_isolation = 'read committed';"

/* A SET outranks the server's, the role's and the conninfo's settings, and holds through a reload. */
#define ALL_SETTINGS(SET)                                                                                    \
    SET "statement_timeout = 0;" SET "lock_timeout = 0;" SET "idle_in_transaction_session_timeout = 0;" SET  \
        "client_min_messages = notice;" SET "jit = off;" VALUE_SETTINGS(SET)

/* A currency sign that the database's encoding lacks fails any use of money, so there is none without need.
 */
#define CALLERS_SETTINGS(SET, LOCAL)                                                                         \
    VALUE_SETTINGS(SET)                                                                                      \
    "SELECT set_config('client_encoding', CASE e WHEN 'SQL_ASCII' THEN e ELSE 'UTF8' END, " LOCAL "),"       \
    " set_config('lc_monetary', CASE WHEN e = 'UTF8' OR EXISTS (SELECT FROM pg_attribute"                    \
    " WHERE atttypid IN (790, 791) UNION ALL SELECT FROM pg_type WHERE typbasetype IN (790, 791)"            \
    ") THEN " MONETARY_SQL " ELSE 'C' END, " LOCAL ")"                                                       \
    " FROM current_setting('server_encoding') e"

const char *walsift_connection_settings(void)
{
    return CALLERS_SETTINGS("SET ", "false");
}

const char *walsift_transaction_settings(void)
{
    return CALLERS_SETTINGS("SET LOCAL ", "true");
}

#define BEGIN_SQL "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY;"

/*
 * A pooler hands an ordinary connection to others between transactions, so there only SET LOCAL will do. The
 * process id that libpq has may be a proxy's. Asking for it takes a snapshot, so that is a transaction of its
 * own.
 */
void walsift_session_add_settings(const session *s, buffer *command)
{
    const char *set = s->replication ? "SET" : "SET LOCAL";
    buffer_add_text(command,
                    s->replication ? ALL_SETTINGS("SET ")
                                   : BEGIN_SQL
                        "SELECT pg_catalog.pg_backend_pid(); COMMIT;" BEGIN_SQL ALL_SETTINGS("SET LOCAL "));
    if (session_major_version(s) >= 14)
        walsift_buffer_format(command, "%s idle_session_timeout = 0;", set);
    if (session_major_version(s) >= 17)
        walsift_buffer_format(command, "%s transaction_timeout = 0;", set);
    if (*s->monetary) {
        walsift_buffer_format(command, "%s lc_monetary = ", set);
        buffer_add_literal(command, s->monetary);
        buffer_add_text(command, ";");
    }
    /* Such a database holds any bytes, and asking for UTF-8 would end the stream at the first that is not. */
    const char *encoding = PQparameterStatus(s->connection, "server_encoding");
    if (encoding && strcmp(encoding, "SQL_ASCII") == 0)
        walsift_buffer_format(command, "%s client_encoding = 'SQL_ASCII';", set);
    if (s->checks_client)
        walsift_buffer_format(command, "%s client_connection_check_interval = '1s';", set);
    /* A server that waits for a lock would not notice that we are gone, but not every system has this check.
     */
    if (s->replication)
        buffer_add_text(
            command,
            session_major_version(s) < 14
                ? "SELECT pg_backend_pid()"
                : "SELECT pg_backend_pid(), CASE WHEN version() ~ 'linux' THEN"
                  " set_config('client_connection_check_interval', '1s', false) END AS checks_client");
}
