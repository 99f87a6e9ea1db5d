/* Applies a stream's events to the SQLite tables. */
#ifndef WALSIFT_MIRROR_MIRROR_H
#define WALSIFT_MIRROR_MIRROR_H

#include "fetch.h"

typedef struct mirror mirror;

mirror *mirror_new(walsift_client *client, fetcher *fetch);
void mirror_free(mirror *m);

/* Only inside a batch. Events that change no table are ignored. */
void mirror_apply(mirror *m, const walsift_event *event);

/* Forgets what it knows of the tables, which a rollback may have changed. */
void mirror_forget(mirror *m);

#endif
