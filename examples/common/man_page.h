/* A program's manual page, made from the tables that --help shows. */
#ifndef WALSIFT_EXAMPLES_MAN_PAGE_H
#define WALSIFT_EXAMPLES_MAN_PAGE_H

#include "cli.h"

/* Writes it to standard output, and returns the program's exit code. */
int man_page_print(const cli_option *const *options, size_t count);

#endif
