#include "pq/connection/result.h"

#include <stdlib.h>

const char *walsift_result_text(const PGresult *result, int row, int column)
{
    bool inside = row < PQntuples(result) && column < PQnfields(result);
    return inside && !PQgetisnull(result, row, column) ? PQgetvalue(result, row, column) : NULL;
}

bool walsift_result_bool(const PGresult *result, int row, int column)
{
    const char *field = walsift_result_text(result, row, column);
    return field && *field == 't';
}

uint64_t walsift_result_number(const PGresult *result, int row, int column)
{
    const char *field = walsift_result_text(result, row, column);
    return field ? strtoull(field, NULL, 10) : 0;
}

walsift_lsn walsift_result_lsn(const PGresult *result, int row, int column)
{
    walsift_lsn lsn;
    const char *field = walsift_result_text(result, row, column);
    return field && walsift_lsn_parse(field, &lsn, NULL) == WALSIFT_OK ? lsn : 0;
}
