/* Makes a file that an earlier run left unfinished safe to append to. */
#ifndef WALSIFT_EXAMPLES_APPEND_H
#define WALSIFT_EXAMPLES_APPEND_H

#include "output.h"

/*
 * For a descriptor that writes to a regular file. It removes a torn last line, or a capture's unfinished last
 * transaction. Neither was acknowledged, so both come again. It exits if it cannot make the file safe.
 *
 * Returns the text to write first, which may be empty.
 */
const char *append_prepare(int output, output_form form);

/* The same by its path. A file that is missing needs nothing. */
const char *append_prepare_path(const char *path, output_form form);

/* Exits if a capture would follow JSON lines, or lines a capture. It repairs nothing, since a state does
 * that. */
void append_check_path(const char *path, output_form form);

#endif
