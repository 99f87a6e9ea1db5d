/* A value in memory, and what working on one needs. A datum knows neither its type nor whether it is NULL. */
#ifndef WALSIFT_TYPES_DATUM_H
#define WALSIFT_TYPES_DATUM_H

#include "base/arena.h"
#include "base/error.h"

typedef enum {
    NUMERIC_SHORT, /* The value is `coefficient` / 10^`scale`. */
    NUMERIC_LONG,  /* The same with `digits`, for what does not fit in 18 of them. */
    NUMERIC_MINUS_INFINITY,
    NUMERIC_INFINITY,
    NUMERIC_NAN
} numeric_form;

typedef struct {
    union {
        int64_t coefficient;
        const struct bignum *digits;
    };
    int32_t scale; /* The digits that it prints after the point; never negative. */
    numeric_form form;
} numeric;

typedef struct {
    int64_t micros;
    int32_t days;
    int32_t months;
} interval;

typedef struct {
    int64_t micros;
    int64_t east; /* In microseconds, though always whole seconds. */
} zoned_time;

/* See range.h. Its spans are not empty, and neither overlap nor touch. */
typedef struct {
    const struct range_span *spans;
    size_t count;
} range_set;

/* What it points to is borrowed from the input, or lives in the arena of the context that made it. */
typedef union {
    /*
     * boolean (0 or 1), the integers, oid, money, "char" (0 to 255), date (days from 2000-01-01), time
     * (microseconds) and the timestamps (microseconds from 2000-01-01).
     */
    int64_t integer;
    double real; /* double precision, and real exactly. */
    /*
     * The text types (char(n) with its padding), an enum's label, bytea, json, and jsonb as it prints. `data`
     * is never NULL.
     */
    walsift_bytes bytes;
    numeric numeric;
    interval interval;
    zoned_time timetz;
    uint8_t uuid[16];
    range_set range; /* Also a multirange. */
    const struct record *record;
    const struct inet *inet; /* Also cidr. */
    const struct array *array;
} datum;

enum {
    ARRAY_MAX_DIMENSIONS = 6,
    MAX_VALUE_BYTES = 0x3FFFFFFF
};

typedef struct array {
    const struct sql_type *element;
    const datum *items; /* In row-major order. */
    const bool *nulls;  /* One for each item. */
    uint32_t count;
    uint32_t dimension_count; /* 0 exactly when it is empty. */
    int32_t lengths[ARRAY_MAX_DIMENSIONS];
    int32_t lower_bounds[ARRAY_MAX_DIMENSIONS];
} array;

/* Work is counted in bytes scanned, each a nanosecond or a few, since the core has no clock. */
enum {
    STEP_WORK = 16, /* What one round of a loop counts if it does more than look at a byte. */
    BYTES_BETWEEN_COUNTS = 64 * 1024,
    WORK_BETWEEN_BEATS = 1024 * 1024
};

/* What an evaluator or a binding lends to its functions. One thread uses it at a time. */
typedef struct {
    walsift_heartbeat heartbeat;
    size_t work;                 /* Since the last beat; less than WORK_BETWEEN_BEATS between counts. */
    arena scratch;               /* A function that uses it resets it first, and keeps nothing there. */
    const bool *facts_are_fresh; /* See walsift_evaluator_watch_facts(); may be NULL. */
    struct zone_rules *zones;    /* The named time zones that were needed so far. */
    arena zone_memory;           /* It gets the allocator of `scratch` when it is first used. */
} workspace;

static inline void workspace_free(workspace *w)
{
    walsift_arena_free(&w->scratch);
    walsift_arena_free(&w->zone_memory);
    w->zones = NULL;
}

typedef struct {
    arena *arena;
    walsift_error *error;                  /* May be NULL. */
    uint32_t server_version;               /* As server_version_num; 0 stands for the newest. */
    const struct session *session;         /* NULL for the settings of the stream. */
    workspace *workspace;                  /* NULL outside filters. */
    const struct walsift_catalog *catalog; /* For printing money and composite values; may be NULL. */
    uint32_t record_depth;                 /* Of the composite values that are being printed. */
} type_context;

/* Calls the heartbeat when enough work has been done. `context` may be NULL. */
static inline void count_work(const type_context *context, size_t amount)
{
    workspace *w = context ? context->workspace : NULL;
    if (!w || LIKELY((w->work += amount) < WORK_BETWEEN_BEATS))
        return;
    w->work = 0;
    if (w->heartbeat.beat)
        w->heartbeat.beat(w->heartbeat.context);
}

/* For work whose caller counts the short pieces together, as the evaluator does with a program's steps. */
static inline void count_long_work(const type_context *context, size_t amount)
{
    if (UNLIKELY(amount > (size_t)16 * STEP_WORK))
        count_work(context, amount);
}

/* For a loop over bytes that is now `at`, and has counted those before `*counted`. Cheap enough for each. */
static inline void count_work_in_scan(const type_context *context, const char **counted, const char *at)
{
    if (UNLIKELY(at - *counted >= BYTES_BETWEEN_COUNTS)) {
        count_work(context, (size_t)(at - *counted));
        *counted = at;
    }
}

/* The same context, allocating in the scratch arena of its workspace. */
static inline type_context scratch_context(const type_context *context)
{
    type_context scratch = *context;
    scratch.arena = &context->workspace->scratch;
    return scratch;
}

static inline bool server_at_least(const type_context *context, uint32_t major)
{
    return context->server_version == 0 || context->server_version >= major * 10000;
}

/* The server fails in the same way. */
#define FAIL_VALUE(context, sqlstate, ...)                                                                   \
    FAIL_SQL((context)->error, WALSIFT_ERR_VALUE, sqlstate, __VA_ARGS__)
/* The server may have an answer, which we could only guess. */
#define FAIL_UNSUPPORTED(context, ...)                                                                       \
    FAIL_SQL((context)->error, WALSIFT_ERR_UNSUPPORTED, "0A000", __VA_ARGS__)
#define FAIL_INPUT_SYNTAX(context, type_name)                                                                \
    FAIL_VALUE(context, "22P02", "invalid input syntax for type %s", type_name)
#define FAIL_BINARY_FORMAT(context, type_name)                                                               \
    FAIL_VALUE(context, "22P03", "incorrect binary data format for type %s", type_name)
#define FAIL_DIVISION_BY_ZERO(context) FAIL_VALUE(context, "22012", "division by zero")

/* Points `pointer` at room for `count` elements in the arena, or returns from the calling function. */
#define TRY_ALLOC(context, pointer, count)                                                                   \
    do {                                                                                                     \
        (pointer) = arena_alloc((context)->arena, (size_t)(count) * sizeof *(pointer));                      \
        if (UNLIKELY(!(pointer)))                                                                            \
            return FAIL_NOMEM((context)->error);                                                             \
    } while (0)

#endif
