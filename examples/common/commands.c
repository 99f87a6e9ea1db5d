#include "commands.h"

#include "cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* The walsender of a program that has just ended can hold the slot for a moment. */
    DROP_TIMEOUT_MS = 5000
};

int command_check(walsift_client *client)
{
    walsift_error error;
    if (walsift_client_check(client, &error) != WALSIFT_OK)
        return cli_report(&error, NULL);
    unsigned errors = 0, count = 0;
    for (const walsift_problem *problem; (problem = walsift_client_problem_at(client, count)) != NULL;
         count++) {
        errors += problem->severity == WALSIFT_SEVERITY_ERROR;
        printf("%s: %s\n", problem->severity == WALSIFT_SEVERITY_ERROR ? "error" : "warning",
               problem->message);
        if (problem->sql)
            printf("    %s\n", problem->sql);
    }
    printf("%u error%s, %u warning%s\n", errors, errors == 1 ? "" : "s", count - errors,
           count - errors == 1 ? "" : "s");
    if (fflush(stdout) != 0)
        cli_exit_errno("write", "standard output");
    return errors ? EXIT_FAILURE : EXIT_SUCCESS;
}

static walsift_slot_options slot_of(const walsift_client_options *options)
{
    return (walsift_slot_options){ .struct_size = sizeof(walsift_slot_options),
                                   .conninfo = options->conninfo,
                                   .slot = options->slot };
}

int command_create_slot(const walsift_client_options *options)
{
    walsift_slot_options slot = slot_of(options);
    slot.flags = options->slot_flags;
    walsift_error error;
    if (walsift_slot_create(&slot, NULL, &error) == WALSIFT_OK)
        return EXIT_SUCCESS;
    int code = cli_report(&error, NULL);
    return strcmp(error.sqlstate, "42710") == 0 ? EXIT_SUCCESS : code;
}

int command_drop_slot(const walsift_client_options *options)
{
    walsift_slot_options slot = slot_of(options);
    slot.timeout_ms = DROP_TIMEOUT_MS;
    walsift_error error;
    return walsift_slot_drop(&slot, &error) == WALSIFT_OK ? EXIT_SUCCESS : cli_report(&error, NULL);
}
