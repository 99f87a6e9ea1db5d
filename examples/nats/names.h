/* A message's subject and id. Stored streams and their consumers depend on both. */
#ifndef WALSIFT_EXAMPLES_NATS_NAMES_H
#define WALSIFT_EXAMPLES_NATS_NAMES_H

#include <walsift/walsift.h>

enum {
    /* Ample for the server's names of 63 bytes, converted to UTF-8 and then escaped. */
    SUBJECT_SIZE = 2048,
    ID_SIZE = 192
};

/* For an event about one table, a logical message, a Begin or a Commit. False if it does not fit. */
bool name_subject(char out[SUBJECT_SIZE], const char *stream, const walsift_event *event, uint32_t partition);

/* The same for each replay of that record of the event, whatever the filter. False if it does not fit. */
bool name_id(char out[ID_SIZE], const walsift_source *source, const walsift_event *event, uint32_t partition,
             uint32_t record);

#endif
