/**
 * @file
 * A table's definition, as the stream describes it. A relation never changes once the caller has seen it: a
 * new definition is a new object. Any thread may read, retain and release one.
 */
#ifndef WALSIFT_RELATION_H
#define WALSIFT_RELATION_H

#include <walsift/base.h>

WALSIFT_BEGIN_DECLS

struct walsift_catalog;

/** A table's replica identity: which columns the old row of an update or delete holds. */
enum walsift_identity {
    WALSIFT_IDENTITY_DEFAULT = 'd', /**< The primary key. */
    WALSIFT_IDENTITY_INDEX = 'i',   /**< The columns of a unique index. */
    WALSIFT_IDENTITY_FULL = 'f',    /**< Every column. */
    WALSIFT_IDENTITY_NOTHING = 'n'  /**< None. */
};

/** The OIDs of the built-in types that walsift/value.h reads. They are the same on every server. */
enum walsift_type_oid {
    WALSIFT_OID_BOOL = 16,          /**< `boolean` */
    WALSIFT_OID_BYTEA = 17,         /**< `bytea` */
    WALSIFT_OID_CHAR = 18,          /**< `"char"` */
    WALSIFT_OID_NAME = 19,          /**< `name` */
    WALSIFT_OID_INT8 = 20,          /**< `bigint` */
    WALSIFT_OID_INT2 = 21,          /**< `smallint` */
    WALSIFT_OID_INT4 = 23,          /**< `integer` */
    WALSIFT_OID_TEXT = 25,          /**< `text` */
    WALSIFT_OID_OID = 26,           /**< `oid` */
    WALSIFT_OID_JSON = 114,         /**< `json` */
    WALSIFT_OID_CIDR = 650,         /**< `cidr` */
    WALSIFT_OID_FLOAT4 = 700,       /**< `real` */
    WALSIFT_OID_FLOAT8 = 701,       /**< `double precision` */
    WALSIFT_OID_INET = 869,         /**< `inet` */
    WALSIFT_OID_BPCHAR = 1042,      /**< `char(n)` */
    WALSIFT_OID_VARCHAR = 1043,     /**< `varchar` */
    WALSIFT_OID_DATE = 1082,        /**< `date` */
    WALSIFT_OID_TIME = 1083,        /**< `time` */
    WALSIFT_OID_TIMESTAMP = 1114,   /**< `timestamp` */
    WALSIFT_OID_TIMESTAMPTZ = 1184, /**< `timestamptz` */
    WALSIFT_OID_INTERVAL = 1186,    /**< `interval` */
    WALSIFT_OID_NUMERIC = 1700,     /**< `numeric` */
    WALSIFT_OID_ANYARRAY = 2277,    /**< The same for an array of enums. */
    WALSIFT_OID_UUID = 2950,        /**< `uuid` */
    WALSIFT_OID_ANYENUM = 3500,     /**< What walsift_value_type() gives for an enum. */
    WALSIFT_OID_JSONB = 3802        /**< `jsonb` */
};

/** Flags of a column. */
enum walsift_column_flag {
    /** Part of the replica identity; under FULL every column is. */
    WALSIFT_COLUMN_IDENTITY = 1,
    /**
     * Part of a primary key that names one row at every moment. Known under the default identity, or from the
     * catalog facts. A key that is deferrable, that is sent only in part, or that the facts show to be newer
     * than the change, does not have this flag.
     */
    WALSIFT_COLUMN_PRIMARY_KEY = 2,
    /** Some partition leaves it out of old rows, whatever this table's identity says. From the facts. */
    WALSIFT_COLUMN_PARTITION_OMITS = 4,
    /** Part of a deferrable primary key, which rows can share until their transaction ends. From the facts.
     */
    WALSIFT_COLUMN_DEFERRABLE_KEY = 8,
    /** A generated column, which the stream leaves out unless it is published. Only in the facts. */
    WALSIFT_COLUMN_GENERATED = 16,
    /** Part of a replica identity that lacks a generated or an unlisted column, so it names no single row. */
    WALSIFT_COLUMN_PARTIAL_KEY = 32,
    /** The table has no replica identity, but that of each of its partitions has this. From the facts. */
    WALSIFT_COLUMN_PARTITION_KEY = 64,
    /** The publications' column lists leave it out. Only in the facts. */
    WALSIFT_COLUMN_UNPUBLISHED = 128,
    /** A generated column that is not stored. Its `default_expression` computes it. Only in the facts. */
    WALSIFT_COLUMN_VIRTUAL = 256
};

/** A column that the stream sends, which lasts as long as its relation; or one to build a relation from. */
typedef struct walsift_column {
    uint32_t struct_size;    /**< sizeof, as its writer compiles it. */
    uint32_t flags;          /**< WALSIFT_COLUMN_* bits. */
    const char *name;        /**< Raw, not quoted. */
    uint32_t type_oid;       /**< For a domain, the domain's own. */
    int32_t typmod;          /**< The type's modifier; -1 without one. */
    const char *type_schema; /**< From the Type message. With a `type_name`, NULL is "pg_catalog". */
    const char *type_name;   /**< NULL for a built-in type. For a domain, both name its base type. */
    uint32_t number;         /**< Its `attnum`, which a rename keeps. From the facts; 0 if unknown. */
    uint32_t reserved;       /**< 0. */
} walsift_column;

/** A table. Only the library makes one, because it keeps a reference count beside it. */
typedef struct walsift_relation {
    uint32_t struct_size;                 /**< sizeof, as the library compiles it. */
    uint32_t oid;                         /**< Stays the same through a rename. */
    const char *schema;                   /**< Raw, not quoted. */
    const char *name;                     /**< Raw, not quoted. */
    uint32_t identity;                    /**< A WALSIFT_IDENTITY_* value. */
    uint32_t column_count;                /**< Also the number of values in each of its rows. */
    const walsift_column *const *columns; /**< In the order of a row's values. */
} walsift_relation;

/** What walsift_relation_new() builds. */
typedef struct walsift_relation_options {
    uint32_t struct_size;                  /**< sizeof, as the caller compiles it. */
    uint32_t oid;                          /**< The table's OID. */
    const walsift_allocator *allocator;    /**< NULL means the C library's. */
    const char *schema;                    /**< NULL means "public". */
    const char *name;                      /**< Required. */
    uint32_t identity;                     /**< 0 means WALSIFT_IDENTITY_DEFAULT. */
    uint32_t column_count;                 /**< Length of `columns`. */
    const walsift_column *const *columns;  /**< Copied: your own, or those of another relation. */
    const struct walsift_catalog *catalog; /**< Adds the column flags that it knows; not kept. */
} walsift_relation_options;

/** Builds a relation, for rows that do not come from a stream. Give it up with walsift_relation_release(). */
WALSIFT_API walsift_status walsift_relation_new(const walsift_relation_options *options,
                                                const walsift_relation **out, walsift_error *error);

/** Keeps a relation, also past the object that it came from, until a matching release. Accepts NULL. */
WALSIFT_API const walsift_relation *walsift_relation_retain(const walsift_relation *relation);

/** Gives up one reference. Accepts NULL. */
WALSIFT_API void walsift_relation_release(const walsift_relation *relation);

/** The index of the column with this raw name, or -1. `relation` may be NULL. */
WALSIFT_API int32_t walsift_relation_find_column(const walsift_relation *relation, const char *name);

/** The keys of a table. */
enum walsift_key {
    WALSIFT_KEY_IDENTITY = 1, /**< The columns that the old row of every update and delete holds. */
    WALSIFT_KEY_PRIMARY = 2,  /**< The primary key, as far as it is known. */
    /** The same, also if it is deferrable. That is unique only after the stage of walsift/keyed.h. */
    WALSIFT_KEY_ANY_PRIMARY = 3
};

/** Whether a column is part of the key that a WALSIFT_KEY_* value names. */
WALSIFT_API bool walsift_column_is_key(const walsift_column *column, uint32_t key);

/** Whether the table has a primary key that every change carries, so that rows can be spread by it. */
WALSIFT_API bool walsift_relation_sends_primary_key(const walsift_relation *relation);

/**
 * Writes raw names as SQL and table specs take them. That is `"schema"."name"`. Any thread.
 *
 * @param schema NULL for `name` alone, such as a column's.
 * @param out    Receives terminated text, which is empty unless all of it fits. May be NULL if `size` is 0.
 * @return The bytes that it needs, with the terminator.
 */
WALSIFT_API size_t walsift_name_quote(const char *schema, const char *name, char *out, size_t size);

/** How two definitions of a table differ. Columns match by name, so a renamed one is dropped and added. */
enum walsift_change {
    WALSIFT_CHANGE_NEW = 1,               /**< There is no earlier definition. */
    WALSIFT_CHANGE_RENAMED = 2,           /**< The table's name or schema. */
    WALSIFT_CHANGE_IDENTITY = 4,          /**< The replica identity, or the columns in it. */
    WALSIFT_CHANGE_COLUMN_ADDED = 8,      /**< A column is new. */
    WALSIFT_CHANGE_COLUMN_DROPPED = 16,   /**< A column is gone. */
    WALSIFT_CHANGE_COLUMN_RETYPED = 32,   /**< A column has another type or modifier. */
    WALSIFT_CHANGE_COLUMN_REORDERED = 64, /**< The columns that both have are in another order. */
    WALSIFT_CHANGE_PRIMARY_KEY = 128      /**< The columns known to be in the primary key. */
};

/** The WALSIFT_CHANGE_* bits between two definitions; 0 if none. `before` may be NULL. */
WALSIFT_API uint32_t walsift_relation_changes(const walsift_relation *before, const walsift_relation *after);

/** The WALSIFT_CHANGE_* bits of one column: added, dropped, retyped, identity, primary key. */
WALSIFT_API uint32_t walsift_relation_column_changes(const walsift_relation *before,
                                                     const walsift_relation *after, const char *name);

WALSIFT_END_DECLS
#endif
