/* What a live program does in place of streaming. Each returns the program's exit code. */
#ifndef WALSIFT_EXAMPLES_COMMANDS_H
#define WALSIFT_EXAMPLES_COMMANDS_H

#include <walsift/pq.h>

/* Prints each problem, and its mend on a line of its own. */
int command_check(walsift_client *client);

int command_create_slot(const walsift_client_options *options);
int command_drop_slot(const walsift_client_options *options);

#endif
