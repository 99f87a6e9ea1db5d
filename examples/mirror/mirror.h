/* Applies a consumer's steps to the SQLite tables. */
#ifndef WALSIFT_MIRROR_MIRROR_H
#define WALSIFT_MIRROR_MIRROR_H

#include <walsift/consumer.h>

typedef struct mirror mirror;

mirror *mirror_new(walsift_client *client);
void mirror_free(mirror *m);

/* Takes any step but a Commit. For a Roll Back it only forgets its statements. */
void mirror_apply(mirror *m, const walsift_step *step);

#endif
