/* The table of tests/filter-cases, and catalog facts about the user's types in it. */
#ifndef TESTS_FUZZ_TABLE_H
#define TESTS_FUZZ_TABLE_H

#include "fuzz/fuzz.h"

enum {
    TABLE_COLUMNS = 37
};

const walsift_relation *table_new(void);

/* An ordinary value of a column, as text. */
const char *table_sample(uint32_t column);

/* Types from 20000 on: an enum, a domain, an array of each, a composite, a domain over itself, citext, ltree,
 * lquery. */
walsift_catalog *table_facts_new(uint32_t server_version);

#endif
