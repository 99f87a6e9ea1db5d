/*
 * The fuzz targets, and what they share. A target takes any bytes, and calls fail_test() if the library
 * breaks a promise on them. Each file begins with the layout of its input; seeds.py writes the same.
 */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "base/buffer.h"
#include "support/allocator.h"
#include "support/blob.h"

#include <walsift/walsift.h>

typedef void fuzz_target(cursor input);

fuzz_target fuzz_copy, fuzz_expr, fuzz_forms, fuzz_parsers, fuzz_state, fuzz_stream, fuzz_values, fuzz_wal;

/* Runs a target on a copy of the bytes, and then frees all that it kept. */
void fuzz_run(const char *target, const void *data, size_t size);

/* Names the input in the messages of failures; NULL for none. */
void fuzz_label_input(const char *label);

_Noreturn void fuzz_fail(const char *file, int line, const char *condition, const char *detail);

#define REQUIRE_THAT(condition, detail)                                                                      \
    ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition, detail))
#define REQUIRE(condition) REQUIRE_THAT(condition, "")

/* For a call whose last argument is `&error`, a local variable. */
#define REQUIRE_OK(call) REQUIRE_THAT((call) == WALSIFT_OK, error.message)

/* Passes `status` on. A failure must be in `error` too, with a message, which this then uses up. */
walsift_status checked(walsift_status status, walsift_error *error);

/* Memory that lasts until the target returns. Each block has its exact size, for the sanitizer's sake. */
void *kept_memory(size_t size);
walsift_bytes kept_copy(const void *data, size_t size);
const char *kept_string(walsift_bytes bytes);
buffer *kept_buffer(void);

/* Takes the bytes up to the next separator, which no UTF-8 holds, or to the end. They are a kept copy. */
walsift_bytes take_piece(cursor *input);
walsift_bytes take_rest(cursor *input);

bool same_bytes(walsift_bytes a, walsift_bytes b);

/* An allocator that refuses once, at the given call if that is not 0, and always beyond a cap. */
typedef struct {
    walsift_allocator allocator;
    test_allocator counted;
    bool capped; /* It has refused for the cap. */
} fuzz_memory;

const walsift_allocator *memory_start(fuzz_memory *memory, size_t fail_at);

/* Everything must be freed, and the peak in proportion to `input_size`, unless that is ANY_SIZE. */
void memory_finish(const fuzz_memory *memory, size_t input_size);

/* For numerics and expressions, where a few bytes such as 1e131071 rightly stand for very many. */
#define ANY_SIZE SIZE_MAX

#endif
