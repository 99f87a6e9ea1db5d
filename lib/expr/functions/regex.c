/* Matching with PCRE2. All of its memory comes from an arena, so nothing here is freed. */
#include "expr/pattern.h"

#if WALSIFT_HAVE_PCRE2

#include "expr/string_functions.h"
#include "types/scan.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    MATCH_STEP_LIMIT = 10000000,
    MATCH_MEMORY_KIB = 64 * 1024
};

static void *take_from_arena(size_t size, void *memory)
{
    return arena_alloc(memory, size);
}

static void leave_in_arena(void *block, void *memory)
{
    (void)block;
    (void)memory;
}

static pcre2_general_context *memory_of(const function_call *call)
{
    return pcre2_general_context_create(take_from_arena, leave_in_arena, call->context.arena);
}

static walsift_status compile_translation(walsift_bytes pattern, function_call *call)
{
    pcre2_general_context *memory = memory_of(call);
    pcre2_compile_context *settings = memory ? pcre2_compile_context_create(memory) : NULL;
    if (!settings)
        return FAIL_NOMEM(call->context.error);
    /* PCRE2 10.42 overestimates the shortest match of a pattern such as (?=a).?a, and then misses it. */
    uint32_t options = walsift_string_find(pattern, bytes_of("(?=")) ? PCRE2_NO_START_OPTIMIZE : 0;
    int problem;
    size_t offset;
    call->prepared = pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size, options | PCRE2_UTF | PCRE2_DOTALL,
                                   &problem, &offset, settings);
    if (call->prepared)
        return WALSIFT_OK;
    if (problem == PCRE2_ERROR_HEAP_FAILED)
        return FAIL_NOMEM(call->context.error);
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(problem, reason, sizeof reason);
    return FAIL_UNSUPPORTED(&call->context, "this regular expression is not supported: %s",
                            (const char *)reason);
}

/* A buffer that grows in an arena, so that a pattern from a row costs a warm evaluator no allocation. */
typedef struct {
    buffer text;
    arena *memory;
} arena_buffer;

static void *grow_in_arena(void *context, void *old, size_t size)
{
    arena_buffer *b = context;
    void *block = arena_alloc(b->memory, size);
    return block && old ? memcpy(block, old, b->text.size) : block;
}

static walsift_status compile(walsift_bytes pattern, function_call *call)
{
    arena_buffer translated = { .memory = call->context.arena };
    walsift_allocator allocator = { &translated, grow_in_arena, leave_in_arena };
    translated.text.allocator = &allocator;
    TRY(walsift_regex_translate(pattern, call->function->variant & MATCH_ANY_CASE, call->collation,
                                &translated.text, &call->context));
    return compile_translation(buffer_bytes(&translated.text), call);
}

walsift_status walsift_regex_prepare(const datum *const *constants, function_call *call)
{
    return constants[1] ? compile(constants[1]->bytes, call) : WALSIFT_OK;
}

walsift_status walsift_regex_match(const datum *arguments, datum *out, function_call *call)
{
    if (!call->prepared)
        TRY(compile(arguments[1].bytes, call));
    pcre2_general_context *memory = memory_of(call);
    pcre2_match_context *limits = memory ? pcre2_match_context_create(memory) : NULL;
    pcre2_match_data *match = limits ? pcre2_match_data_create(1, memory) : NULL;
    if (!match)
        return FAIL_NOMEM(call->context.error);
    pcre2_set_match_limit(limits, MATCH_STEP_LIMIT);
    pcre2_set_heap_limit(limits, MATCH_MEMORY_KIB);
    int outcome = pcre2_match(call->prepared, (PCRE2_SPTR)arguments[0].bytes.data, arguments[0].bytes.size, 0,
                              0, match, limits);
    if (outcome == PCRE2_ERROR_NOMEMORY)
        return FAIL_NOMEM(call->context.error);
    if (outcome <= PCRE2_ERROR_UTF8_ERR1 && outcome >= PCRE2_ERROR_UTF8_ERR21)
        return FAIL_VALUE(&call->context, "22021", "invalid byte sequence for encoding \"UTF8\"");
    if (outcome < PCRE2_ERROR_NOMATCH)
        return FAIL(call->context.error, WALSIFT_ERR_LIMIT,
                    "a regular expression went past its match limit of %d steps or %d KiB", MATCH_STEP_LIMIT,
                    MATCH_MEMORY_KIB);
    out->integer = (outcome >= 0) != (call->function->variant & MATCH_NEGATED);
    return WALSIFT_OK;
}

#else

walsift_status walsift_regex_prepare(const datum *const *constants, function_call *call)
{
    (void)constants;
    return FAIL_UNSUPPORTED(&call->context,
                            "regular expressions and SIMILAR TO are not supported: this build has no PCRE2");
}

walsift_status walsift_regex_match(const datum *arguments, datum *out, function_call *call)
{
    (void)arguments;
    (void)out;
    return walsift_regex_prepare(NULL, call);
}

#endif
