/* What one insert, update or delete does to a table. */
#ifndef WALSIFT_MIRROR_CHANGE_H
#define WALSIFT_MIRROR_CHANGE_H

#include "fetch.h"
#include "table.h"

/* Returns NULL, or why the table needs a new copy instead. */
const char *change_apply(table *t, fetcher *fetch, const walsift_event *change);

#endif
