/**
 * @file
 * Table specs: what follows `FOR TABLE` in `CREATE PUBLICATION`. One is
 * `sales."Orders" (id, total) WHERE (total > 100)`.
 *
 * As there, one spec can list several tables, hold `TABLES IN SCHEMA`, and end in `WITH (publish = '…')`.
 * Beyond that it can choose tables by pattern, leave tables and columns out with `EXCEPT`, pass only the
 * updates of some columns with `UPDATE OF`, and have subqueries. A spec never changes, and any thread may
 * read, retain and release one.
 */
#ifndef WALSIFT_SPEC_H
#define WALSIFT_SPEC_H

#include <walsift/expr.h>

WALSIFT_BEGIN_DECLS

/** A parsed table spec. */
typedef struct walsift_spec walsift_spec;

/** The changes that a spec passes. */
enum walsift_action {
    WALSIFT_ACTION_INSERT = 1,  /**< Inserts. */
    WALSIFT_ACTION_UPDATE = 2,  /**< Updates, also those that become an insert or a delete. */
    WALSIFT_ACTION_DELETE = 4,  /**< Deletes. */
    WALSIFT_ACTION_TRUNCATE = 8 /**< Truncates. */
};

/** One entry of a spec's list. It lasts as long as the spec. */
typedef struct walsift_spec_table {
    uint32_t struct_size;       /**< sizeof, as the library compiles it. */
    uint32_t actions;           /**< WALSIFT_ACTION_* bits. */
    const char *schema;         /**< Raw; "public" unless the spec names one. */
    const char *name;           /**< Raw; NULL for every table in the schema. */
    uint32_t only;              /**< 1 if partitions and children are left out. */
    uint32_t column_count;      /**< 0 without a column list. */
    const char *const *columns; /**< Raw names, as listed. */
    const walsift_expr *where;  /**< NULL without a row filter. Its errors give offsets in the spec's text. */
    /** For `TABLES LIKE` and `ALL TABLES`, the pattern of names. Then `schema` is one too, and `name` NULL.
     */
    const char *name_pattern;
    /** The tables that it leaves out. Each has only `schema`, `name`, `only` and `name_pattern`. */
    const struct walsift_spec_table *const *except_tables;
    /** The tables that its subqueries read, at any depth. Each has only `schema`, `name` and `only`. */
    const struct walsift_spec_table *const *subquery_tables;
    const char *const *update_columns; /**< Raw names after `UPDATE OF`. */
    uint16_t except_table_count;       /**< Length of `except_tables`. */
    uint16_t subquery_count;           /**< Length of `subquery_tables`. */
    uint16_t update_column_count;      /**< Length of `update_columns`. */
    uint16_t
        except_column_count; /**< Unless 0, `columns` has this many to leave out, and `column_count` is 0. */
} walsift_spec_table;

/** Parses a spec, with the errors of walsift_expr_new(). Give it up with walsift_spec_release(). */
WALSIFT_API walsift_status walsift_spec_new(const char *text, const walsift_expr_options *options,
                                            const walsift_spec **out, walsift_error *error);

/** Keeps a spec until a matching release. Accepts NULL. */
WALSIFT_API const walsift_spec *walsift_spec_retain(const walsift_spec *spec);

/** Gives up one reference. Accepts NULL. */
WALSIFT_API void walsift_spec_release(const walsift_spec *spec);

/** The text that it was parsed from. It lasts as long as the spec. */
WALSIFT_API const char *walsift_spec_text(const walsift_spec *spec);

/** The entry for each `index` from 0, then NULL. It lasts as long as the spec. */
WALSIFT_API const walsift_spec_table *walsift_spec_table_at(const walsift_spec *spec, uint32_t index);

WALSIFT_END_DECLS
#endif
