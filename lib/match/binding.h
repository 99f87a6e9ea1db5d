/* The spec entries that cover one table, bound to one definition of it. */
#ifndef WALSIFT_MATCH_BINDING_H
#define WALSIFT_MATCH_BINDING_H

#include "match/table_matcher.h"

typedef struct {
    walsift_program *program;
    uint32_t actions;
    const walsift_spec *spec; /* Borrowed, and so is the next. */
    const walsift_expr *where;
} condition;

enum {
    ADDED_COLUMNS = 2048,
    OLD_ROW_ACTIONS = WALSIFT_ACTION_UPDATE | WALSIFT_ACTION_DELETE,
    ROW_ACTIONS = OLD_ROW_ACTIONS | WALSIFT_ACTION_INSERT,
    EVERY_ACTION = ROW_ACTIONS | WALSIFT_ACTION_TRUNCATE
};

#define WATCHED_COLUMN_IS_NOT_SENT                                                                           \
    "UPDATE OF needs the old value of column \"%s\", which the server sends only under REPLICA IDENTITY "    \
    "FULL, "                                                                                                 \
    "or USING INDEX on an index that has it; without those, the policy converge passes every update"

/* What some binding does with a column. */
enum {
    COLUMN_READ = 1,
    COLUMN_KEPT = 2,
    COLUMN_LABELS = 4 /* A filter that reads it names the labels of an enum. */
};

/* It never changes once it is made. */
typedef struct {
    const walsift_relation *input;  /* Retained. */
    const walsift_relation *output; /* Retained. `input` itself unless a column list leaves something out. */
    uint32_t actions;               /* Those that some entry passes; 0 if none covers the table. */
    uint32_t unconditional;         /* Those that some entry passes without a row filter. */
    uint32_t condition_count;
    /* No row filter reads a column that an update without an old row could have changed. */
    bool reads_only_key;
    bool uses_facts;
    bool uses_labels;
    bool has_subqueries;
    bool reads_outside_identity; /* Some row filter of updates or deletes needs what old rows lack. */
    bool same_for_all_actions;   /* Inserts, updates and deletes all pass under the same row filters. */
    bool partitioned;            /* The table is a partition, or has some. */
    bool keeps_deleted_rows;     /* Its entries or the publications leave out deletes or truncates. */
    bool partial_identity;       /* The old rows of `input` do not name a single row. */
    condition *conditions;
    /*
     * For each column of `output`, its index in `input`; NULL if they are the same. For a listed column that
     * was added later, it is the column's number plus ADDED_COLUMNS, and `added_values` has its value.
     */
    uint16_t *kept_columns;
    walsift_value *added_values; /* For each column of `output`; NULL if none is needed. */
    uint32_t added_value_count;
    const walsift_spec_table *listed;   /* The entry whose column list it has, or NULL. */
    const walsift_spec_table *watching; /* The entry whose UPDATE OF it has, or NULL. */
    uint16_t *watched_columns;          /* For each of those, its index, or ADDED_COLUMNS if it is newer. */
    const char *omitted_key;            /* A column of the key that the column list leaves out, or NULL. */
} binding;

static inline bool binding_has_list(const binding *b)
{
    return b->listed && b->listed->column_count > 0;
}

/* Whether the entry's EXCEPT leaves out the column with this index. */
bool walsift_entry_leaves_out(const walsift_spec_table *entry, const walsift_relation *relation,
                              uint32_t column, const walsift_program_options *options);

/* Free the binding even after a failure. `*failed_spec` is then the spec at fault. */
walsift_status walsift_binding_init(binding *b, const walsift_relation *relation,
                                    table_matcher *const *matchers, size_t matcher_count,
                                    const walsift_program_options *options, const walsift_spec **failed_spec,
                                    walsift_error *error);

void walsift_binding_free(binding *b, const walsift_allocator *allocator);

/* Adds a notice for each thing that binding had to assume. */
walsift_status walsift_binding_report(const binding *b, notice_queue *notices, walsift_error *error);

/* Whether the row filter of some entry for this action reads the column. */
bool walsift_binding_reads(const binding *b, uint32_t action, uint32_t column);

/* As `reads_outside_identity`, for the row filters of one spec. */
bool walsift_binding_spec_reads_outside(const binding *b, const walsift_spec *spec);

/* Whether the output has the column of the input with this index. */
bool walsift_binding_keeps(const binding *b, uint32_t column);

/* Whether a row filter or the column list names the column of the input with this index. */
bool walsift_binding_names_column(const binding *b, uint32_t column);

/* Adds a notice, and sets `*is_given`, if a column that it names has passed its name on to another. */
walsift_status walsift_binding_report_moved_name(const binding *b, const walsift_program_options *options,
                                                 notice_queue *notices, bool *is_given, walsift_error *error);

/* The table as the stream would describe it. It is in spec_check.c. */
walsift_status walsift_relation_of_facts(const walsift_table_facts *table,
                                         const walsift_program_options *options, const walsift_relation **out,
                                         walsift_error *error);

/* Whether an update that comes without an old row proves that the column kept its value. */
bool walsift_column_is_stable(const walsift_relation *relation, uint32_t column);

#endif
