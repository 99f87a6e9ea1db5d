/* What the encoder shares with the other formats that have no place for an event's flags. */
#ifndef WALSIFT_PGOUTPUT_ENCODER_H
#define WALSIFT_PGOUTPUT_ENCODER_H

#include "base/compiler.h"

#include <walsift/encoder.h>

enum {
    FLAGS_THAT_CHANGE_MEANING = WALSIFT_FLAG_UNCERTAIN | WALSIFT_FLAG_UPDATE_ONLY
};

/* Fails for an event that has one of those flags. `format` names the format, such as "a capture". */
COLD walsift_status walsift_refuse_flagged(const walsift_event *event, const char *format,
                                           walsift_error *error);

#endif
