/* Reads all that a slot holds with walsift-tail, as often as a test likes. */
#ifndef TESTS_STREAM_SLOT_READER_H
#define TESTS_STREAM_SLOT_READER_H

#include "stream/scripted_stream.h"

/* Runs it on a copy of `slot`, up to the end of the WAL, with these further arguments. */
process_result tail_slot(test_server *s, const char *slot, const char *const *arguments);

/* The same, but it must succeed. Gives the standard output. */
blob tail_output(test_server *s, const char *slot, const char *const *arguments);

#endif
