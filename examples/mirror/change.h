/* Applies one change to a table. */
#ifndef WALSIFT_MIRROR_CHANGE_H
#define WALSIFT_MIRROR_CHANGE_H

#include "table.h"

/* Each returns NULL, or else why the table has to be copied again. */
const char *change_apply(table *t, const walsift_event *change);

/* Deletes the rows that pass the filter of a Reset Range. */
const char *change_delete_range(table *t, const walsift_event *reset, const walsift_catalog *catalog);

#endif
