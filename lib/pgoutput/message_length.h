/* Finds the end of a bare message, which has no length of its own. */
#ifndef WALSIFT_PGOUTPUT_MESSAGE_LENGTH_H
#define WALSIFT_PGOUTPUT_MESSAGE_LENGTH_H

#include "base/cursor.h"

/*
 * Moves `c` past one message of a file of pg_recvlogical, or marks it failed if more bytes are needed. In a
 * malformed message it stops soon after the fault, which the decoder then explains.
 */
void walsift_skip_message(cursor *c, bool in_block);

#endif
