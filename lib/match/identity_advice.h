/* What to tell a user whose row filter reads columns that the server leaves out of old rows. */
#ifndef WALSIFT_MATCH_IDENTITY_ADVICE_H
#define WALSIFT_MATCH_IDENTITY_ADVICE_H

#include "match/binding.h"

/* Fails with WALSIFT_ERR_NOT_SENT for a change whose filter needs the missing `column`. */
COLD walsift_status walsift_refuse_undecided_row(const binding *b, const walsift_event *row,
                                                 const char *column, walsift_error *error);

/* Adds a notice if a row filter reads outside the table's replica identity. */
walsift_status walsift_report_identity(const binding *b, notice_queue *notices, walsift_error *error);

/* Adds a notice if the column list leaves out a column that updates and deletes need. */
walsift_status walsift_report_omitted_key(const binding *b, notice_queue *notices, walsift_error *error);

#endif
