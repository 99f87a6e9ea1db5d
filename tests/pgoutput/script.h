/*
 * A short notation for streams, with a word for each message. Tests write their input and expect their output
 * in it. A transaction commits at LSN xid * 100, and ends 10 later. Outcomes lie 50 further on. B7.9, C.9 and
 * K7.9 put transaction 7 in the place of 9.
 *
 *     B7 C          Begin and Commit             b7 P K7 r7    the two-phase messages
 *     S7 s7 E       a first or later block       c7 p7 A7.8    Stream Commit, Prepare and Abort
 *     @8            what follows is of subxact 8 Oeu Y k500    Origin, Type, keepalive
 *     Ra            table a (id*,v)              Ra!(id,v,w)   with REPLICA IDENTITY FULL
 *     Ia(1,x)       Ua(1,x) UaK(1,-)(2,x)        DaO(1,x)      rows; - is NULL and ~ is unchanged
 *     Ta,b          Truncate                     Mtext N350    a message, and a lone one that ends at 350
 *
 * A table's first letter gives its OID, so Rabc renames a. A star marks the key. The columns id and n are
 * integers, e is of the enum that Y describes, and all others are text. Only in output: ? for a value that
 * was not sent, ? and ^ after a word for uncertain and update-only, =710 for a Position, X for a Discard, and
 * ! for a Notice.
 */
#ifndef TESTS_PGOUTPUT_SCRIPT_H
#define TESTS_PGOUTPUT_SCRIPT_H

#include "support/support.h"

#include <walsift/walsift.h>

enum {
    SCRIPT_ENUM_OID = 20000
};

#define SCRIPT_TABLE_OID(letter) (16384U + (uint32_t)(letter))

/* The capture of a script, made without the library's encoder. It lasts until the test ends. */
blob script_capture(const char *script);

/* Adds a word, after a space unless it is the first. */
void script_describe(blob *words, const walsift_event *event);

#endif
