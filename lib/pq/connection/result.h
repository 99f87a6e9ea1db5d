/* The fields of a PGresult, by their column's name. NULL names the first. SQL's NULL reads as false or 0. */
#ifndef WALSIFT_PQ_CONNECTION_RESULT_H
#define WALSIFT_PQ_CONNECTION_RESULT_H

#include <walsift/base.h>

#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const PGresult *result;
    int index; /* Past the last row, every field is NULL. */
} result_row;

static inline const char *row_text(result_row row, const char *name)
{
    int column = name ? PQfnumber(row.result, name) : 0;
    bool present =
        column >= 0 && row.index < PQntuples(row.result) && !PQgetisnull(row.result, row.index, column);
    return present ? PQgetvalue(row.result, row.index, column) : NULL;
}

/* The same with an empty string for NULL. */
static inline const char *row_string(result_row row, const char *name)
{
    const char *text = row_text(row, name);
    return text ? text : "";
}

static inline bool row_bool(result_row row, const char *name)
{
    return *row_string(row, name) == 't';
}

static inline uint64_t row_number(result_row row, const char *name)
{
    return strtoull(row_string(row, name), NULL, 10);
}

static inline uint32_t row_u32(result_row row, const char *name)
{
    return (uint32_t)row_number(row, name);
}

/* The list has numbers with a space between them. */
static inline bool list_has_number(const char *list, uint32_t number)
{
    for (; list; list = strchr(list + 1, ' ')) {
        if (strtoul(list, NULL, 10) == number)
            return true;
    }
    return false;
}

static inline walsift_lsn row_lsn(result_row row, const char *name)
{
    walsift_lsn lsn;
    return walsift_lsn_parse(row_string(row, name), &lsn, NULL) == WALSIFT_OK ? lsn : 0;
}

#endif
