/*
 * Operators, functions and casts are rows of constant tables, one table a family. A row mirrors one of the
 * server's pg_operator, pg_proc or pg_cast, and overloads are resolved among the rows and the server's other
 * signatures (signatures.h) as they are there.
 *
 * The binder itself supplies the comparisons of a type with itself and across the integers and the floats,
 * casts to and from text through a type's own input and output, casts of arrays by element, type modifiers,
 * subscripts, and ANY and ALL.
 */
#ifndef WALSIFT_EXPR_FUNCTION_H
#define WALSIFT_EXPR_FUNCTION_H

#include "types/type.h"

/* Stand-ins in a signature. The polymorphic ones of one row all resolve to the same element type. */
enum {
    OID_ANY = 2276,
    OID_ANYARRAY = WALSIFT_OID_ANYARRAY,
    OID_ANYELEMENT = 2283,
    OID_ANYNONARRAY = 2776,
    OID_ANYRANGE = 3831,
    OID_ANYMULTIRANGE = 4537,
    OID_ANYCOMPATIBLE = 5077, /* Arguments are cast to their common type, as for COALESCE. */
    OID_ANYCOMPATIBLEARRAY = 5078
};

enum {
    MAX_FUNCTION_ARGUMENTS = 7
};

enum {
    /* It runs on NULL arguments too, and looks at `nulls`. Otherwise a NULL argument gives NULL. */
    FUNCTION_TAKES_NULLS = 1 << 0,
    /* The server calls it stable, for the time zone: on constants it fails only when a row reaches it. */
    FUNCTION_STABLE = 1 << 1,
    /* Where the server applies a cast by itself. Without this, the cast must be written. */
    FUNCTION_IMPLICIT = 1 << 2,
    /* What it asks of the collation, if its arguments have one. Binding refuses what we cannot reproduce. */
    FUNCTION_MATCHES_TEXT = 1 << 3,
    FUNCTION_ORDERS_TEXT = 1 << 4,
    FUNCTION_FOLDS_TEXT = 1 << 5,
    /* Its last argument may be repeated. */
    FUNCTION_VARIADIC = 1 << 6,
    /* Its answer would change with the database's encoding. */
    FUNCTION_NEEDS_UTF8 = 1 << 7,
    /* It would take each byte for a character in a SQL_ASCII database. */
    FUNCTION_COUNTS_CHARACTERS = 1 << 8,
    /* It may classify characters, and checks for itself whether the collation allows that. */
    FUNCTION_CLASSIFIES_TEXT = 1 << 9,
    /* Binding casts each argument to text. */
    FUNCTION_TAKES_ANY_AS_TEXT = 1 << 10,
    /* What it asks of the session. Binding refuses the settings that we cannot follow. */
    FUNCTION_IN_ZONE = 1 << 11,    /* It works on the local time of a timestamptz. */
    FUNCTION_TAKES_ZONE = 1 << 12, /* It reads the name of a zone. */
    FUNCTION_PRINTS = 1 << 13,     /* It turns its arguments into text. */
    FUNCTION_READS_SETTINGS =
        1 << 14, /* It needs the session for another purpose, as to read a user's text. */
    /* It hashes its arguments, and binding refuses the types and collations whose hash we lack. */
    FUNCTION_HASHES = 1 << 15,
    /* As FUNCTION_CLASSIFIES_TEXT, but always under the database's default collation. */
    FUNCTION_CLASSIFIES_BY_DEFAULT = 1 << 16
};

struct collation;

typedef struct function_call {
    type_context context;
    const struct sql_function *function;
    const sql_type *const *types; /* Of the arguments, with the polymorphic ones resolved. */
    const sql_type *result_type;
    const struct collation *collation; /* NULL unless a flag asks for one. */
    const void *prepared;              /* What `prepare` made, or NULL. */
    const struct function_call *inner; /* For the binder's own functions: a call that they make. */
    const uint8_t *nulls;              /* For each argument, nonzero if it is NULL. */
    uint32_t count;                    /* Of the arguments. */
    int32_t detail;                    /* For the binder's own functions: a modifier or a choice. */
    bool takes_bytes, takes_array;     /* Of the first argument, whose size then measures the work. */
    bool returns_null;                 /* Starts as false; the body sets it for a NULL result. */
} function_call;

/* `out` is none of the arguments. It may borrow from what they point to. */
typedef walsift_status function_body(const datum *arguments, datum *out, function_call *call);

/*
 * Runs once, when binding. `constants` has NULL for each argument that is not a constant. What it allocates
 * in `call->context` lasts as long as the program. It may set `call->prepared`. WALSIFT_ERR_UNSUPPORTED
 * refuses the expression; WALSIFT_ERR_VALUE is ignored, since the body fails alike on a row that reaches it.
 */
typedef walsift_status function_preparer(const datum *const *constants, function_call *call);

typedef struct sql_function {
    /*
     * An operator's symbol, a function's name, or one of the two macros below. A prefix operator is one with
     * a single argument.
     */
    const char *name;
    uint32_t arguments[MAX_FUNCTION_ARGUMENTS]; /* OIDs, and then zeros. */
    uint32_t result;
    /* NULL for a signature that an extension has and we lack; for a cast, that the datum stays as it is. */
    function_body *body;
    uint32_t flags;
    int32_t variant; /* The body's own, so that rows can share one. */
    function_preparer *prepare;
    uint32_t since; /* The first major version that has it; 0 for all. */
} sql_function;

/* A cast from the one argument to the result. */
#define CAST_NAME "::"
/*
 * All six comparisons of two different types. The body gives their order in `out->integer`, as memcmp does.
 */
#define ORDER_NAME "<=>"

/* The test of a hash partition's bound, whose key follows three other arguments. */
#define PARTITION_TEST_NAME "satisfies_hash_partition"
enum {
    FIRST_PARTITION_KEY = 3
};

/* A row with a list of arguments in parentheses; designators for the later fields may follow the body. */
#define FUNCTION(name_, arguments_, result_, ...)                                                            \
    {                                                                                                        \
        .name = (name_), .arguments = { FUNCTION_ARGUMENTS arguments_ }, .result = (result_),                \
        .body = __VA_ARGS__                                                                                  \
    }
#define FUNCTION_ARGUMENTS(...) __VA_ARGS__
#define CAST(from, to, ...) FUNCTION(CAST_NAME, (from), to, __VA_ARGS__)
#define END_OF_FUNCTIONS FUNCTION(NULL, (0), 0, NULL)

static inline bool function_is_of_extension(const sql_function *row)
{
    return is_extension_oid(row->arguments[0]) || is_extension_oid(row->arguments[1]) ||
           is_extension_oid(row->result);
}

/* Each family is an array that ends in END_OF_FUNCTIONS, declared here and listed in lookup.c. */
extern const sql_function walsift_comparison_functions[];
extern const sql_function walsift_integer_functions[];
extern const sql_function walsift_text_functions[];
extern const sql_function walsift_pattern_functions[];
extern const sql_function walsift_bytea_functions[];
extern const sql_function walsift_numeric_functions[];
extern const sql_function walsift_float_functions[];
extern const sql_function walsift_time_functions[];
extern const sql_function walsift_json_functions[];
extern const sql_function walsift_inet_functions[];
extern const sql_function walsift_array_functions[];
extern const sql_function walsift_range_functions[];
extern const sql_function walsift_money_functions[];
extern const sql_function walsift_bit_functions[];
extern const sql_function walsift_timetz_functions[];
extern const sql_function walsift_ltree_functions[];
extern const sql_function walsift_citext_functions[];
extern const sql_function walsift_hash_functions[];
extern const sql_function walsift_jsonpath_functions[];
extern const sql_function walsift_regexp_functions[];
extern const sql_function walsift_encoding_functions[];

/* The first row with this name after `previous`, or from the start if that is zeroed; false at the end. */
typedef struct {
    size_t family;
    const sql_function *row;
} function_cursor;
bool walsift_function_next(function_cursor *previous, const char *name);

/* Every family, and then NULL. */
extern const sql_function *const walsift_function_families[];

#endif
