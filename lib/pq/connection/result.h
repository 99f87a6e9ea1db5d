/* The fields of a PGresult. A NULL reads as false, 0 or NULL. */
#ifndef WALSIFT_PQ_CONNECTION_RESULT_H
#define WALSIFT_PQ_CONNECTION_RESULT_H

#include <walsift/base.h>

#include <libpq-fe.h>

bool walsift_result_bool(const PGresult *result, int row, int column);
uint64_t walsift_result_number(const PGresult *result, int row, int column);
walsift_lsn walsift_result_lsn(const PGresult *result, int row, int column);
const char *walsift_result_text(const PGresult *result, int row, int column);

#endif
