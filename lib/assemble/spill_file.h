/* The default spill store: one unlinked file, open only while it holds something. */
#ifndef WALSIFT_ASSEMBLE_SPILL_FILE_H
#define WALSIFT_ASSEMBLE_SPILL_FILE_H

#include <walsift/assembler.h>

typedef struct {
    char *path; /* The folder, with room after it for a file's name. */
    size_t folder_size;
    int descriptor;
} spill_file;

/* Fills `store`. False when out of memory. Afterwards `file->path` is the caller's to free. */
bool walsift_spill_file_init(spill_file *file, const char *folder, const walsift_allocator *allocator,
                             walsift_spill_store *store);

#endif
