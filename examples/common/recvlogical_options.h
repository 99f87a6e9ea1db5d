/* The options of pg_recvlogical that have no counterpart among our own. */
#ifndef WALSIFT_EXAMPLES_RECVLOGICAL_OPTIONS_H
#define WALSIFT_EXAMPLES_RECVLOGICAL_OPTIONS_H

#include "live.h"

/* False if the option is not in `recvlogical_options`. */
bool recvlogical_take_option(live_settings *settings, int id, const char *value);

#endif
