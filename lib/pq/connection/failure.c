#include "pq/connection/failure.h"

#include "base/error.h"

#include <stdio.h>
#include <string.h>

enum {
    SQLSTATE_SIZE = 5,
    MESSAGE_SIZE = 400
};

/* The first row that fits decides. A code of two characters is a class; `words` must be in the message. */
static const struct {
    const char *code;
    const char *words;
    walsift_status status;
    const char *advice;
} classes[] = {
    { "08P01", "startup parameter: replication", WALSIFT_ERR_SERVER, POOLER_ADVICE },
    { "08P01", "", WALSIFT_ERR_SERVER, NULL },
    { "08", "", WALSIFT_ERR_RETRY, NULL },
    { "22P05", "", WALSIFT_ERR_SERVER, "update that value, or leave its column out of the spec" },
    { "28P01", "", WALSIFT_ERR_SERVER,
      "check the password in the connection string, PGPASSWORD or ~/.pgpass" },
    { "28", "", WALSIFT_ERR_SERVER,
      "check the user's name, and that pg_hba.conf admits it to this database" },
    { "40", "", WALSIFT_ERR_RETRY, NULL },
    { "42501", "sender", WALSIFT_ERR_SERVER, "run ALTER ROLE ... REPLICATION for this user" },
    { "42501", "for database", WALSIFT_ERR_SERVER, "run GRANT CONNECT ON DATABASE for this user" },
    { "42501", "row-level security", WALSIFT_ERR_SERVER, "the user needs BYPASSRLS, or to own the table" },
    { "42501", "denied for table", WALSIFT_ERR_SERVER, "run GRANT SELECT on it for this user" },
    { "42501", "must be owner", WALSIFT_ERR_SERVER, NULL },
    { "42501", "", WALSIFT_ERR_SERVER,
      "the user needs the REPLICATION attribute, CONNECT, and to read the catalog" },
    { "53300", "(currently 0)", WALSIFT_ERR_SERVER,
      "set wal_level = logical and max_wal_senders above 0, and restart the server" },
    { "53400", "", WALSIFT_ERR_SERVER, NULL },
    { "53", "", WALSIFT_ERR_RETRY, NULL },
    { "55000", "wal_level", WALSIFT_ERR_SERVER, "set wal_level = logical, and restart the server" },
    { "55006", "", WALSIFT_ERR_RETRY, NULL },
    { "55P03", "", WALSIFT_ERR_RETRY, NULL },
    { "57P04", "", WALSIFT_ERR_SERVER, NULL },
    { "57", "", WALSIFT_ERR_RETRY, NULL },
    { "58P01", "WAL segment", WALSIFT_ERR_RESYNC, "resync needed" },
    { "", "", WALSIFT_ERR_SERVER, NULL },
};

/* A proxy has one code for all of its own errors, and only the server says where in its source one arose. */
static bool is_proxys_outage(const char *sqlstate, const char *message, bool has_location)
{
    return !has_location &&
           (strcmp(sqlstate, "08P01") == 0 || strncmp(sqlstate, "XX", 2) == 0 ||
            strncmp(sqlstate, "58", 2) == 0) &&
           !strstr(message, "startup parameter") && !strstr(message, "authentication failed") &&
           !strstr(message, "no such ");
}

static walsift_status classify(const char *sqlstate, const char *message, bool has_location,
                               walsift_error *error)
{
    if (is_proxys_outage(sqlstate, message, has_location))
        return FAIL_SQL(error, WALSIFT_ERR_RETRY, sqlstate, "%s", message);
    size_t i = 0;
    while (strncmp(sqlstate, classes[i].code, strlen(classes[i].code)) != 0 ||
           !strstr(message, classes[i].words))
        i++;
    return FAIL_SQL(error, classes[i].status, sqlstate, "%s%s%s", message, classes[i].advice ? "; " : "",
                    classes[i].advice ? classes[i].advice : "");
}

static bool is_sqlstate_at(const char *text)
{
    return strspn(text, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == SQLSTATE_SIZE &&
           strncmp(text + SQLSTATE_SIZE, ": ", 2) == 0;
}

/* Puts libpq's report on one line, without what PQERRORS_VERBOSE added, and keeps the last SQLSTATE in it. */
static void flatten(const char *report, char message[MESSAGE_SIZE], char sqlstate[SQLSTATE_SIZE + 1])
{
    size_t size = 0;
    *sqlstate = '\0';
    for (const char *at = report; *at; at++) {
        if (strncmp(at, "\nLOCATION:", strlen("\nLOCATION:")) == 0) {
            at += strcspn(at + 1, "\n");
            continue;
        }
        if (strncmp(at, ":  ", 3) == 0 && is_sqlstate_at(at + 3)) {
            snprintf(sqlstate, SQLSTATE_SIZE + 1, "%.*s", SQLSTATE_SIZE, at + 3);
            at += 3 + SQLSTATE_SIZE;
        }
        bool space = strchr(" \t\n", *at) != NULL;
        if (size + 1 < MESSAGE_SIZE && !(space && (size == 0 || message[size - 1] == ' ')))
            message[size++] = (char)(space ? ' ' : *at);
    }
    size -= size > 0 && message[size - 1] == ' ';
    message[size] = '\0';
}

walsift_status walsift_failure_of_result(const PGconn *connection, const PGresult *result,
                                         walsift_error *error)
{
    char message[MESSAGE_SIZE];
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (!sqlstate) {
        char unused[SQLSTATE_SIZE + 1];
        flatten(PQerrorMessage(connection), message, unused);
        return FAIL_SQL(error, WALSIFT_ERR_RETRY, "08006", "the connection is lost%s%s", *message ? ": " : "",
                        message);
    }
    const char *primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    snprintf(message, sizeof message, "%s%s%s%s", primary ? primary : "the server failed", hint ? " (" : "",
             hint ? hint : "", hint ? ")" : "");
    return classify(sqlstate, message, PQresultErrorField(result, PG_DIAG_SOURCE_FILE) != NULL, error);
}

walsift_status walsift_failure_of_connect(const PGconn *connection, walsift_error *error)
{
    char message[MESSAGE_SIZE];
    char sqlstate[SQLSTATE_SIZE + 1];
    flatten(PQerrorMessage(connection), message, sqlstate);
    if (*sqlstate)
        return classify(sqlstate, message, strstr(PQerrorMessage(connection), "\nLOCATION:") != NULL, error);
    if (PQconnectionNeedsPassword(connection))
        return classify("28P01", message, true, error);
    bool lasting = strstr(message, "certificate") || strstr(message, "does not support SSL") ||
                   strncmp(message, "invalid ", strlen("invalid ")) == 0;
    return FAIL_SQL(error, lasting ? WALSIFT_ERR_SERVER : WALSIFT_ERR_RETRY, "08001", "%s", message);
}

bool walsift_failure_is_from_ddl(const walsift_error *failure)
{
    static const char *const codes[] = { "42P01", "3F000", "42703", "42704", "42809" };
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (strcmp(failure->sqlstate, codes[i]) == 0)
            return true;
    }
    return false;
}

/* Whether the text has the shape "user:password@", with an '@' or a '/' that ends the password early. */
static bool has_broken_credentials(const char *conninfo)
{
    const char *scheme_end = strstr(conninfo, "://");
    const char *start = scheme_end ? scheme_end + 3 : conninfo;
    const char *last_at = strrchr(start, '@');
    bool is_uri = scheme_end && !memchr(conninfo, '=', (size_t)(scheme_end - conninfo));
    return last_at && memchr(start, ':', (size_t)(last_at - start)) &&
           (!is_uri || start + strcspn(start, "@/") < last_at);
}

/*
 * Whether a password has ended up in a value that messages quote. In a URI the rest of one spills into the
 * host or the database's name. In pairs, an empty value or a wrong separator swallows the next pair.
 */
static bool password_spilled(const char *conninfo, const PQconninfoOption *options)
{
    bool broken = strstr(conninfo, "://") && has_broken_credentials(conninfo);
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        if (!option->val || strcmp(option->dispchar, "*") == 0)
            continue;
        bool takes_rest = strcmp(option->keyword, "host") == 0 || strcmp(option->keyword, "port") == 0 ||
                          strcmp(option->keyword, "dbname") == 0;
        if (strstr(option->val, "password=") || (broken && takes_rest && strchr(option->val, '@')))
            return true;
    }
    return false;
}

walsift_status walsift_failure_check_conninfo(const char *conninfo, walsift_error *error)
{
    bool secret = strstr(conninfo, "pass") || strchr(conninfo, '@');
    /* libpq takes anything else for the name of a database. */
    if (!strchr(conninfo, '=') && !strstr(conninfo, ":/") && !has_broken_credentials(conninfo))
        return WALSIFT_OK;
    char *complaint = NULL;
    PQconninfoOption *options = PQconninfoParse(conninfo, &complaint);
    walsift_status status = WALSIFT_OK;
    if (!options && !complaint)
        status = FAIL_NOMEM(error);
    else if (!options && !secret)
        status = FAIL(error, WALSIFT_ERR_USAGE, "the connection string is malformed: %.*s",
                      (int)strcspn(complaint, "\n"), complaint);
    else if (!options || password_spilled(conninfo, options))
        status =
            FAIL(error, WALSIFT_ERR_USAGE,
                 "the connection string is malformed, and not shown because it may hold a password; quote "
                 "values with spaces in key=value pairs, and percent-encode special characters in a URI");
    PQconninfoFree(options);
    PQfreemem(complaint);
    return status;
}
