/* The functions that take the flags of a regular expression, or give what it matched. */
#include "expr/characters.h"
#include "expr/pattern.h"
#include "expr/regex.h"
#include "types/array.h"
#include "types/string_types.h"
#include "types/text_builder.h"

/* In a row's `variant`, beside MATCH_ANY_CASE. */
enum {
    TAKES_FLAGS = 4,  /* They are its last argument. */
    TAKES_GLOBAL = 8, /* They may include g. */
    ONLY_TESTS = 16,
    TAKES_SIMILAR = 32 /* The pattern is one of SIMILAR TO, and its escape character follows. */
};

static walsift_bytes flags_of(const datum *arguments, const function_call *call)
{
    return call->function->variant & TAKES_FLAGS ? arguments[call->count - 1].bytes : bytes_of("");
}

static bool has_flag(const datum *arguments, char flag, const function_call *call)
{
    return memchr(flags_of(arguments, call).data, flag, flags_of(arguments, call).size);
}

static walsift_status compile(const datum *arguments, bool reused, const regex **out, function_call *call,
                              type_context *context)
{
    int32_t variant = call->function->variant;
    datum pattern = arguments[1];
    if (variant & TAKES_SIMILAR)
        TRY(walsift_similar_to_regex(pattern.bytes, arguments[2].bytes, &pattern.bytes, &call->context));
    regex_options options = { .any_case = variant & MATCH_ANY_CASE,
                              .flags = flags_of(arguments, call),
                              .rules = call->collation,
                              .reused = reused,
                              .locates = !(variant & ONLY_TESTS) };
    if (!(variant & TAKES_GLOBAL) && has_flag(arguments, 'g', call))
        return FAIL_VALUE(context, "22023", "%s() does not support the \"global\" option",
                          call->function->name);
    return walsift_regex_compile(pattern.bytes, &options, out, context);
}

static walsift_status prepare(const datum *const *constants, function_call *call)
{
    uint32_t last = call->function->variant & (TAKES_FLAGS | TAKES_SIMILAR) ? call->count - 1 : 1;
    if (!constants[1] || !constants[last])
        return WALSIFT_OK;
    datum arguments[MAX_FUNCTION_ARGUMENTS] = { [1] = *constants[1] };
    arguments[last] = *constants[last];
    const regex *compiled;
    walsift_arena_reset(&call->context.workspace->scratch);
    TRY(compile(arguments, true, &compiled, call, &call->context));
    call->prepared = compiled;
    return WALSIFT_OK;
}

static walsift_status find_regex(const datum *arguments, const regex **out, function_call *call)
{
    type_context scratch = scratch_context(&call->context);
    walsift_arena_reset(scratch.arena);
    *out = call->prepared;
    return *out ? WALSIFT_OK : compile(arguments, false, out, call, &scratch);
}

static walsift_status find_first(const datum *arguments, bool captures, regex_locator **locator,
                                 regex_match *out, function_call *call)
{
    const regex *compiled;
    TRY(find_regex(arguments, &compiled, call));
    TRY(walsift_regex_locator_open(compiled, arguments[0].bytes, locator, &call->context));
    return walsift_regex_locate(*locator, 0, captures, out);
}

/* After an empty match the search goes on one character later. */
static walsift_status find_next(regex_locator *locator, walsift_bytes text, bool captures, regex_match *match)
{
    walsift_bytes whole = match->groups[0];
    return walsift_regex_locate(locator, (size_t)(whole.data - text.data) + (whole.size ? whole.size : 1),
                                captures, match);
}

static walsift_status test(const datum *arguments, datum *out, function_call *call)
{
    const regex *compiled;
    bool found;
    TRY(find_regex(arguments, &compiled, call));
    TRY(walsift_regex_search(compiled, arguments[0].bytes, &found, &call->context));
    out->integer = found;
    return WALSIFT_OK;
}

/* substring gives the first group if there is one, and regexp_substr always the whole match. */
static walsift_status extract(const datum *arguments, datum *out, function_call *call)
{
    regex_locator *locator;
    regex_match match;
    bool captures = call->function->name[0] == 's';
    TRY(find_first(arguments, captures, &locator, &match, call));
    out->bytes = match.found ? match.groups[captures && match.group_count] : (walsift_bytes){ 0 };
    call->returns_null = !out->bytes.data;
    return WALSIFT_OK;
}

static walsift_status list_groups(const datum *arguments, datum *out, function_call *call)
{
    regex_locator *locator;
    regex_match match;
    TRY(find_first(arguments, true, &locator, &match, call));
    call->returns_null = !match.found;
    array_builder builder;
    TRY(walsift_array_builder_open(&walsift_type_text, match.group_count ? match.group_count : 1, &builder,
                                   &call->context));
    for (uint32_t i = 0; match.found && i < builder.array->count; i++) {
        builder.items[i].bytes = match.groups[i + (match.group_count > 0)];
        builder.nulls[i] = !builder.items[i].bytes.data;
    }
    out->array = builder.array;
    return WALSIFT_OK;
}

static walsift_status count_matches(const datum *arguments, datum *out, function_call *call)
{
    regex_locator *locator;
    regex_match match;
    TRY(find_first(arguments, false, &locator, &match, call));
    for (out->integer = 0; match.found; out->integer++)
        TRY(find_next(locator, arguments[0].bytes, false, &match));
    return WALSIFT_OK;
}

/* An empty match splits nothing at the start, at the end, or right after another match. */
static walsift_status split(const datum *arguments, datum *out, function_call *call)
{
    regex_locator *locator;
    regex_match match;
    walsift_bytes text = arguments[0].bytes;
    TRY(find_first(arguments, false, &locator, &match, call));
    array_builder builder;
    TRY(walsift_array_builder_open(&walsift_type_text, text.size + 1, &builder, &call->context));
    uint32_t count = 0;
    const char *start = text.data, *end = text.data + text.size;
    while (match.found) {
        walsift_bytes whole = match.groups[0];
        if (whole.data < end && whole.data + whole.size > start) {
            builder.items[count++].bytes = bytes_between(start, whole.data);
            start = whole.data + whole.size;
        }
        TRY(find_next(locator, text, false, &match));
    }
    builder.items[count++].bytes = bytes_between(start, end);
    builder.array->count = count;
    builder.array->lengths[0] = (int32_t)count;
    out->array = builder.array;
    return WALSIFT_OK;
}

/* \1 to \9 stand for groups, \& for the whole match, and \\ for a backslash. */
static void add_replacement(text_builder *t, walsift_bytes replacement, const regex_match *match)
{
    for (scanner s = scan_over(replacement); !scan_done(&s); s.at++) {
        char next = (char)(*s.at == '\\' ? scan_peek_at(&s, 1) : '\0');
        uint32_t group = next == '&' ? 0 : (uint32_t)(next - '0');
        bool names_group = next == '&' || (next >= '1' && next <= '9');
        s.at += names_group || next == '\\';
        if (!names_group)
            text_add_char(t, *s.at);
        else if (group <= match->group_count)
            walsift_text_add(t, match->groups[group]);
    }
}

static walsift_status replace(const datum *arguments, datum *out, function_call *call)
{
    regex_locator *locator;
    regex_match match;
    walsift_bytes text = arguments[0].bytes, replacement = arguments[2].bytes;
    bool captures = memchr(replacement.data, '\\', replacement.size), global = has_flag(arguments, 'g', call);
    TRY(find_first(arguments, captures, &locator, &match, call));
    text_builder t = { .context = &call->context };
    const char *copied = text.data;
    while (match.found && t.status == WALSIFT_OK) {
        walsift_text_add(&t, bytes_between(copied, match.groups[0].data));
        add_replacement(&t, replacement, &match);
        copied = match.groups[0].data + match.groups[0].size;
        if (!global)
            break;
        TRY(find_next(locator, text, captures, &match));
    }
    walsift_text_add(&t, bytes_between(copied, text.data + text.size));
    return text_finish(&t, &out->bytes);
}

#define ROW(name, arguments, result, body, how, version)                                                     \
    FUNCTION(name, arguments, result, body, .prepare = prepare, .variant = (how), .since = (version),        \
             .flags = FUNCTION_COUNTS_CHARACTERS | FUNCTION_CLASSIFIES_TEXT)
/* Those of citext ignore case, unless the flags have a c. */
#define OF_TEXT_AND_CITEXT(type, how)                                                                        \
    ROW("regexp_match", (type, type), OID_TEXT_ARRAY, list_groups, how, 0),                                  \
        ROW("regexp_split_to_array", (type, type), OID_TEXT_ARRAY, split, how, 0),                           \
        ROW("regexp_replace", (type, type, OID_TEXT), OID_TEXT, replace, how, 0),                            \
        ROW("regexp_match", (type, type, OID_TEXT), OID_TEXT_ARRAY, list_groups, (how) | TAKES_FLAGS, 0),    \
        ROW("regexp_split_to_array", (type, type, OID_TEXT), OID_TEXT_ARRAY, split, (how) | TAKES_FLAGS, 0), \
        ROW("regexp_replace", (type, type, OID_TEXT, OID_TEXT), OID_TEXT, replace,                           \
            (how) | TAKES_FLAGS | TAKES_GLOBAL, 0)

const sql_function walsift_regexp_functions[] = {
    OF_TEXT_AND_CITEXT(OID_TEXT, 0),
    OF_TEXT_AND_CITEXT(OID_CITEXT, MATCH_ANY_CASE),
    ROW("substring", (OID_TEXT, OID_TEXT), OID_TEXT, extract, 0, 0),
    ROW("substring", (OID_TEXT, OID_TEXT, OID_TEXT), OID_TEXT, extract, TAKES_SIMILAR, 0),
    ROW("regexp_substr", (OID_TEXT, OID_TEXT), OID_TEXT, extract, 0, 15),
    ROW("regexp_count", (OID_TEXT, OID_TEXT), OID_INT4, count_matches, 0, 15),
    ROW("regexp_like", (OID_TEXT, OID_TEXT, OID_TEXT), OID_BOOL, test, ONLY_TESTS | TAKES_FLAGS, 15),
    END_OF_FUNCTIONS,
};
