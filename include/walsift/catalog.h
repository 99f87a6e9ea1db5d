/**
 * @file
 * Catalog facts: what the stream does not carry about types, collations and tables.
 *
 * The client fills a catalog from the server; an offline caller fills in what it knows. A `set` call copies
 * its facts and replaces those with the same key. A lookup gives NULL for what is not known, and its result
 * lasts until the next `set` or `forget` call. Threads may look up together while none makes those.
 *
 * Where facts have column numbers and label OIDs, the catalog also remembers those that a `set` call
 * replaced. By that history a filter follows renames, and reads a change that is older than the facts.
 */
#ifndef WALSIFT_CATALOG_H
#define WALSIFT_CATALOG_H

#include <walsift/event.h>

WALSIFT_BEGIN_DECLS

/** A set of facts. */
typedef struct walsift_catalog walsift_catalog;

/** Options of a catalog. */
typedef struct walsift_catalog_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< 0. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
} walsift_catalog_options;

/** The database as a whole. */
typedef struct walsift_database_facts {
    uint32_t struct_size;    /**< sizeof, as its writer compiles it. */
    uint32_t server_version; /**< As `server_version_num`; 0 if unknown. */
    const char *encoding;    /**< As `server_encoding`; NULL means UTF8. */
    /** The `TimeZone` that a query by the stream's user has, which filters follow; NULL if unknown. */
    const char *time_zone;
    const char *date_style;         /**< Likewise `DateStyle`. Filters refuse to print in another than ISO. */
    const char *interval_style;     /**< Likewise `IntervalStyle`. */
    const char *bytea_output;       /**< Likewise `bytea_output`. */
    const char *extra_float_digits; /**< Likewise `extra_float_digits`. */

    /**
     * How such a query prints a `money` value of 19 digits, with 1 for each whole digit and 0 for each
     * decimal: `$11,111,111,111,111,111.00` under the C locale, which NULL stands for. Binary values are
     * printed in this form, unless it has two decimals; then they are printed as under C.
     */
    const char *money_sample;
    const char *negative_money_sample; /**< Likewise for its negative. Give both or neither. */
    const char *name;                  /**< The database's name; NULL if unknown. */
} walsift_database_facts;

/** Kinds of type. */
enum walsift_type_kind {
    WALSIFT_TYPE_OTHER = 0,       /**< A base type, such as an extension's. */
    WALSIFT_TYPE_COMPOSITE = 'c', /**< It IS NULL when all of its fields are. */
    WALSIFT_TYPE_ENUM = 'e',      /**< Has `labels`. */
    WALSIFT_TYPE_DOMAIN = 'd',    /**< Over `base_oid`, which can be a domain too. */
    WALSIFT_TYPE_ARRAY = 'a',     /**< Of `base_oid`. */
    WALSIFT_TYPE_RANGE = 'r',     /**< Its bounds are of `base_oid`. */
    WALSIFT_TYPE_MULTIRANGE = 'm' /**< Of the range type `base_oid`. */
};

/** Flags of a type. */
enum walsift_type_flag {
    WALSIFT_TYPE_TEXT_ONLY = 1, /**< It has no binary form, so the server sends it as text. */
    WALSIFT_TYPE_OWN_ORDER = 2 /**< A range with a canonical function, or another order than its subtype's. */
};

/** A type that is not built in. */
typedef struct walsift_type_facts {
    uint32_t struct_size;       /**< sizeof, as its writer compiles it. */
    uint32_t oid;               /**< The key. */
    const char *schema;         /**< Raw; required. */
    const char *name;           /**< Raw; required. */
    uint32_t kind;              /**< A WALSIFT_TYPE_* value. */
    uint32_t base_oid;          /**< What it is made of; see its kind. */
    int32_t base_typmod;        /**< A domain's modifier of its base type; -1 without one. */
    uint32_t label_count;       /**< Length of `labels`; 0 if they are unknown. */
    const char *const *labels;  /**< An enum's labels, in its order. */
    const uint32_t *label_oids; /**< Their OIDs, which a rename keeps; NULL if unknown. */
    const char *extension;      /**< The extension that a base type belongs to; NULL without one. */
    uint32_t flags;             /**< Bits of walsift_type_flag. */
    uint32_t field_count; /**< Length of the next three, which are all NULL if the fields are unknown. */
    const uint32_t *field_types; /**< Of a composite type's attributes, by number; 0 for a dropped one. */
    const uint32_t *field_collations; /**< Their collations, or 0. */
    const char *const *field_names;   /**< Their raw names; "" for a dropped one. */
} walsift_type_facts;

/** Who implements a collation. */
enum walsift_collation_provider {
    WALSIFT_PROVIDER_LIBC = 'c',   /**< The server's C library. */
    WALSIFT_PROVIDER_ICU = 'i',    /**< ICU. */
    WALSIFT_PROVIDER_BUILTIN = 'b' /**< PostgreSQL itself. */
};

/** The OID under which the database's default collation is kept. */
enum {
    WALSIFT_DEFAULT_COLLATION_OID = 100
};

/** A collation. */
typedef struct walsift_collation_facts {
    uint32_t struct_size;      /**< sizeof, as its writer compiles it. */
    uint32_t oid;              /**< The key. */
    const char *name;          /**< As COLLATE names it; required. */
    uint32_t provider;         /**< A WALSIFT_PROVIDER_* value. */
    uint32_t nondeterministic; /**< 1 if different bytes can be equal. */
    const char *collate;       /**< The locale that orders text, such as "en_US.UTF-8". */
    const char *ctype;         /**< The locale that classifies and folds characters. */
    const char *version;       /**< The provider's version on the server; NULL if unknown. */
    const char *rules;         /**< ICU's rules of its own; NULL without any. */
} walsift_collation_facts;

/** Flags of a table. */
enum walsift_table_flag {
    WALSIFT_TABLE_PUBLISHED = 1,   /**< The stream carries changes under this table's OID. */
    WALSIFT_TABLE_PARTITIONED = 2, /**< Its rows live in partitions. */
    /** The publications name their tables one by one, so an unknown table with its columns is a partition. */
    WALSIFT_TABLE_NAMED_ALONE = 4,
    /** It is dropped, or outside the publications. Its facts are the last that were seen. */
    WALSIFT_TABLE_LEFT = 8,
    WALSIFT_TABLE_OMITS_REMOVALS = 16, /**< The publications leave out its deletes or its truncates. */
    /** The publications leave out its inserts or its updates, or have a row filter for it. */
    WALSIFT_TABLE_OMITS_ROWS = 32,
    WALSIFT_TABLE_UNLOGGED_ROOT = 64, /**< It is partitioned and unlogged, so no publication can list it. */
    /** It is partitioned, and a derived publication lists it, which brings in its later partitions. */
    WALSIFT_TABLE_DERIVED_ROOT = 128
};

/** A table. Setting one forgets its columns. */
typedef struct walsift_table_facts {
    uint32_t struct_size;          /**< sizeof, as its writer compiles it. */
    uint32_t oid;                  /**< The key. */
    const char *schema;            /**< Raw; required. */
    const char *name;              /**< Raw; required. */
    uint32_t flags;                /**< WALSIFT_TABLE_* bits. */
    uint32_t ancestor_count;       /**< Length of `ancestor_oids`. */
    const uint32_t *ancestor_oids; /**< Every table that it is a partition or child of, at any depth. */
    uint32_t identity;             /**< Its replica identity, a WALSIFT_IDENTITY_* value; 0 if unknown. */
    uint32_t reserved;             /**< 0. */
    /** For each column number from 1, also a dropped one, the last transaction that altered it, or 0. */
    const uint32_t *column_xids;
    uint32_t column_xid_count; /**< Length of `column_xids`. */
    uint32_t detach_xid;       /**< The transaction that may have detached it from a parent; else 0. */
    /**
     * If it is partitioned by hash, with default operator classes and deterministic collations: the type that
     * each class of its key is for, as `opcintype`.
     */
    const uint32_t *hash_key_types;
    uint32_t hash_key_count;  /**< Length of `hash_key_types`; 0 for any other table. */
    uint32_t derived_actions; /**< The WALSIFT_ACTION_* bits that the next sends. */
    /**
     * The derived publication that sends the table, or that it would have to join. NULL if there is none, or
     * if a publication that is not derived sends it.
     */
    const char *derived_publication;
    const char *derived_filter; /**< Its row filter there, as `pg_get_expr()` prints it; NULL without one. */
    /** The transaction that made its primary key; 0 if that came with the table, or it is unknown. */
    uint32_t key_xid;
    /** With a `key_xid`: no transaction from this one on had ended when the facts were read; 0 if unknown. */
    uint32_t unfinished_xid;
} walsift_table_facts;

/** A column of a table that is already set. */
typedef struct walsift_column_facts {
    uint32_t struct_size;   /**< sizeof, as its writer compiles it. */
    uint32_t table_oid;     /**< With `name`, the key. */
    const char *name;       /**< Raw; required. */
    uint32_t type_oid;      /**< Facts about a column of another type are not used; 0 fits any. */
    uint32_t collation_oid; /**< 0 if it has none, or it is unknown. */
    uint32_t flags;         /**< WALSIFT_COLUMN_* bits, but not WALSIFT_COLUMN_PARTIAL_KEY. */
    uint32_t number;        /**< Its `attnum`; 0 if unknown. */
    /** Its default as `pg_get_expr()` prints it with an empty search path; NULL without one. */
    const char *default_expression;
    uint32_t not_null;     /**< 1 if the column is declared NOT NULL. */
    uint32_t key_position; /**< Its place in the primary key, from 1; 0 if it has none, or it is unknown. */
    /** As text, what the rows from before it was added read as; NULL for SQL NULL. */
    const char *missing_value;
    uint32_t missing_is_unknown; /**< 1 if a rewrite of the table may have given those rows other values. */
    int32_t typmod;              /**< The type's modifier, or -1. Only read where there is a `number`. */
} walsift_column_facts;

/** Makes an empty catalog. It must outlive the objects that borrow it. */
WALSIFT_API walsift_status walsift_catalog_new(const walsift_catalog_options *options, walsift_catalog **out,
                                               walsift_error *error);
/** Frees a catalog. */
WALSIFT_API void walsift_catalog_free(walsift_catalog *catalog);

/** Sets the database's facts. */
WALSIFT_API walsift_status walsift_catalog_set_database(walsift_catalog *catalog,
                                                        const walsift_database_facts *facts,
                                                        walsift_error *error);
/** Sets a type's facts. */
WALSIFT_API walsift_status walsift_catalog_set_type(walsift_catalog *catalog, const walsift_type_facts *facts,
                                                    walsift_error *error);
/** Sets a collation's facts. */
WALSIFT_API walsift_status walsift_catalog_set_collation(walsift_catalog *catalog,
                                                         const walsift_collation_facts *facts,
                                                         walsift_error *error);
/** Sets a table's facts. */
WALSIFT_API walsift_status walsift_catalog_set_table(walsift_catalog *catalog,
                                                     const walsift_table_facts *facts, walsift_error *error);
/** Sets a column's facts. */
WALSIFT_API walsift_status walsift_catalog_set_column(walsift_catalog *catalog,
                                                      const walsift_column_facts *facts,
                                                      walsift_error *error);

/** Forgets a type's facts, if there are any. */
WALSIFT_API void walsift_catalog_forget_type(walsift_catalog *catalog, uint32_t oid);
/** Forgets the facts of a table and of its columns, if there are any. */
WALSIFT_API void walsift_catalog_forget_table(walsift_catalog *catalog, uint32_t oid);

/** Marks a table as WALSIFT_TABLE_LEFT, and no longer as published. An unknown table is ignored. */
WALSIFT_API void walsift_catalog_leave_table(walsift_catalog *catalog, uint32_t oid);

/**
 * Remembers the names that a Relation event gives its columns, so that a spec may use them after a rename.
 * Call it for the event of WALSIFT_NEED_FACTS, once the table's facts are set.
 */
WALSIFT_API walsift_status walsift_catalog_note_relation(walsift_catalog *catalog, const walsift_event *event,
                                                         walsift_error *error);

/** A number that grows whenever facts replace different ones. It is never 0. */
WALSIFT_API uint32_t walsift_catalog_generation(const walsift_catalog *catalog);

/**
 * Whether the table has lost an ancestor since the stream gave this definition of it. Specs judge the
 * definition by its own time, so a copy must not use it then. Both are only borrowed.
 */
WALSIFT_API bool walsift_catalog_was_detached(const walsift_catalog *catalog,
                                              const walsift_relation *relation);

/**
 * Forgets the history that only changes from before a generation need. Call it once the stream is
 * acknowledged past the position at which that generation's facts were read. Former names stay.
 */
WALSIFT_API void walsift_catalog_forget_history(walsift_catalog *catalog, uint32_t generation);

/** The database's facts. Here and in every lookup, `catalog` may be NULL. */
WALSIFT_API const walsift_database_facts *walsift_catalog_get_database(const walsift_catalog *catalog);
/** A type by OID. */
WALSIFT_API const walsift_type_facts *walsift_catalog_get_type(const walsift_catalog *catalog, uint32_t oid);
/** A type by raw name. A NULL `schema` prefers "public", then takes any. */
WALSIFT_API const walsift_type_facts *walsift_catalog_find_type(const walsift_catalog *catalog,
                                                                const char *schema, const char *name);
/** A collation by OID. */
WALSIFT_API const walsift_collation_facts *walsift_catalog_get_collation(const walsift_catalog *catalog,
                                                                         uint32_t oid);
/** A collation by raw name. */
WALSIFT_API const walsift_collation_facts *walsift_catalog_find_collation(const walsift_catalog *catalog,
                                                                          const char *name);
/** A table by OID. */
WALSIFT_API const walsift_table_facts *walsift_catalog_get_table(const walsift_catalog *catalog,
                                                                 uint32_t oid);
/** A table by raw name: the one last set under it. */
WALSIFT_API const walsift_table_facts *walsift_catalog_find_table(const walsift_catalog *catalog,
                                                                  const char *schema, const char *name);
/** The table after `previous`, or the first one if that is NULL. */
WALSIFT_API const walsift_table_facts *walsift_catalog_next_table(const walsift_catalog *catalog,
                                                                  const walsift_table_facts *previous);
/** A column by its table's OID and its raw name. */
WALSIFT_API const walsift_column_facts *walsift_catalog_find_column(const walsift_catalog *catalog,
                                                                    uint32_t table_oid, const char *name);
/** The table's column after `previous`, or its first one if that is NULL, in the order that they were set. */
WALSIFT_API const walsift_column_facts *walsift_catalog_next_column(const walsift_catalog *catalog,
                                                                    uint32_t table_oid,
                                                                    const walsift_column_facts *previous);

WALSIFT_END_DECLS
#endif
