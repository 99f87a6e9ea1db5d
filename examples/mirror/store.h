/* The mirror's file: its format, its lock, and the transactions that tie data to a checkpoint. */
#ifndef WALSIFT_MIRROR_STORE_H
#define WALSIFT_MIRROR_STORE_H

#include <walsift/walsift.h>

/* Opens or creates the file. It exits if that is no mirror, or another process keeps it. */
void store_open(const char *path);
void store_close(void);

/* What the file held when it was opened; empty for a new one. */
walsift_bytes store_checkpoint(void);

/* A batch is one SQLite transaction, which may be begun many times. Once it is committed, it is on disk. */
void store_begin_batch(void);
void store_commit_batch(walsift_bytes checkpoint, walsift_lsn position);
void store_undo_batch(void);

#endif
