/* Routes a live stream, with a file for each route that has each change exactly once. */
#ifndef WALSIFT_ROUTE_LIVE_H
#define WALSIFT_ROUTE_LIVE_H

#include "../common/live.h"

/* Returns the program's exit code. */
int route_live(live_settings *settings, const char *routes_path, const char *folder);

#endif
