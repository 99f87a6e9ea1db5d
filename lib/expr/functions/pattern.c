/* LIKE, the operators of regular expressions, and the rewriting of patterns for ESCAPE and SIMILAR TO. */
#include "expr/pattern.h"

#include "expr/characters.h"
#include "expr/regex.h"
#include "expr/string_functions.h"

static void skip_unit(scanner *text, bool by_characters)
{
    text->at = by_characters ? next_character(text->at, text->end) : text->at + 1;
}

/* Takes a run of wildcards that starts with a percent sign. False if the text is too short for it. */
static bool take_wildcards(scanner *text, scanner *pattern, bool by_characters)
{
    for (;;) {
        if (scan_take(pattern, '%'))
            continue;
        if (!scan_take(pattern, '_'))
            return true;
        if (scan_done(text))
            return false;
        skip_unit(text, by_characters);
    }
}

/*
 * What to search for after wildcards: bytes that stand for themselves. In a short pattern the first is
 * enough, and in a long one a search for all of them keeps the time linear. It is empty after a final
 * backslash.
 */
static walsift_bytes leading_literal(scanner pattern)
{
    scan_take(&pattern, '\\');
    const char *start = pattern.at;
    bool is_long = scan_rest(&pattern).size > LONGEST_SHORT_NEEDLE;
    for (pattern.at += !scan_done(&pattern);
         is_long && !scan_done(&pattern) && !is_like_special(*pattern.at);)
        pattern.at++;
    return bytes_between(start, pattern.at);
}

/* The first place where such a literal can stand. It is `final` if it ends the pattern. */
static const char *find_literal(scanner text, walsift_bytes literal, bool final, const type_context *context)
{
    if (final && scan_rest(&text).size > literal.size)
        text.at = text.end - literal.size;
    return literal.size == 1 ? memchr(text.at, literal.data[0], scan_rest(&text).size)
                             : walsift_string_find(scan_rest(&text), literal, context);
}

/* Only the last percent sign ever needs to take more, so there is one place to go back to. */
like_outcome walsift_like(walsift_bytes text, walsift_bytes pattern, bool by_characters,
                          const type_context *context)
{
    scanner t = scan_over(text), p = scan_over(pattern);
    const char *retry_text = NULL;
    walsift_bytes literal = { 0 };
    while (!scan_done(&t)) {
        if (scan_peek(&p) == '%') {
            if (!take_wildcards(&t, &p, by_characters))
                return LIKE_FALSE;
            if (scan_done(&p))
                return LIKE_TRUE;
            literal = leading_literal(p);
            if (!literal.size)
                return LIKE_BAD_ESCAPE;
            retry_text = t.at;
        } else if (scan_take(&p, '_')) {
            skip_unit(&t, by_characters);
            continue;
        } else if (scan_take(&p, '\\') && scan_done(&p)) {
            return LIKE_BAD_ESCAPE;
        } else if (!scan_done(&p) && scan_take(&t, *p.at)) {
            p.at++;
            continue;
        }
        if (!retry_text)
            return LIKE_FALSE;
        size_t compared = (size_t)(t.at - retry_text);
        /* A literal's first byte starts a character wherever it is found. */
        p.at = literal.data + literal.size;
        const char *found = find_literal((scanner){ retry_text, t.end }, literal, scan_done(&p), context);
        if (!found)
            return LIKE_FALSE;
        count_work(context, compared + (size_t)(found - retry_text) + STEP_WORK);
        retry_text = found + 1;
        t.at = found + literal.size;
    }
    while (scan_peek(&p) == '%')
        p.at++;
    return scan_done(&p) ? LIKE_TRUE : LIKE_FALSE;
}

static walsift_status like(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes text = arguments[0].bytes, pattern = arguments[1].bytes;
    if (call->function->variant & MATCH_ANY_CASE) {
        TRY(walsift_collation_fold(call->collation, text, CASE_LOWER, &text, &call->context));
        TRY(walsift_collation_fold(call->collation, pattern, CASE_LOWER, &pattern, &call->context));
    }
    like_outcome outcome =
        walsift_like(text, pattern, call->function->arguments[0] != OID_BYTEA, &call->context);
    if (outcome == LIKE_BAD_ESCAPE)
        return FAIL_VALUE(&call->context, "22025", "LIKE pattern must not end with escape character");
    out->integer = (outcome == LIKE_TRUE) != (call->function->variant & MATCH_NEGATED);
    return WALSIFT_OK;
}

bool walsift_function_is_like(const sql_function *function)
{
    return function->body == like && function->arguments[0] == OID_TEXT &&
           !(function->variant & MATCH_ANY_CASE);
}

static regex_options options_of(const function_call *call, bool reused)
{
    return (regex_options){ .any_case = call->function->variant & MATCH_ANY_CASE,
                            .rules = call->collation,
                            .reused = reused };
}

static walsift_status prepare_regex(const datum *const *constants, function_call *call)
{
    const regex *compiled = NULL;
    regex_options options = options_of(call, true);
    walsift_arena_reset(&call->context.workspace->scratch);
    if (constants[1])
        TRY(walsift_regex_compile(constants[1]->bytes, &options, &compiled, &call->context));
    call->prepared = compiled;
    return WALSIFT_OK;
}

static walsift_status match_regex(const datum *arguments, datum *out, function_call *call)
{
    type_context scratch = scratch_context(&call->context);
    walsift_arena_reset(scratch.arena);
    const regex *compiled = call->prepared;
    regex_options options = options_of(call, false);
    if (!compiled)
        TRY(walsift_regex_compile(arguments[1].bytes, &options, &compiled, &scratch));
    bool found;
    TRY(walsift_regex_search(compiled, arguments[0].bytes, &found, &scratch));
    out->integer = found != (call->function->variant & MATCH_NEGATED);
    return WALSIFT_OK;
}

static walsift_status check_escape(walsift_bytes escape, bool by_characters, type_context *context)
{
    int64_t length = by_characters ? count_characters(escape) : (int64_t)escape.size;
    return length <= 1 ? WALSIFT_OK : FAIL_VALUE(context, "22025", "invalid escape string");
}

static bool take_escape(scanner *s, walsift_bytes escape)
{
    bool found =
        escape.size && escape.size <= scan_rest(s).size && memcmp(s->at, escape.data, escape.size) == 0;
    s->at += found ? escape.size : 0;
    return found;
}

/* The same pattern, with the backslash for its escape character. */
static walsift_status like_escape(const datum *arguments, datum *out, function_call *call)
{
    TRY(check_escape(arguments[1].bytes, call->function->result != OID_BYTEA, &call->context));
    char *start;
    TRY_ALLOC(&call->context, start, 2 * arguments[0].bytes.size);
    char *at = start;
    for (scanner s = scan_over(arguments[0].bytes); !scan_done(&s);) {
        if (take_escape(&s, arguments[1].bytes) || *s.at == '\\')
            *at++ = '\\';
        if (!scan_done(&s))
            *at++ = *s.at++;
    }
    out->bytes = bytes_between(start, at);
    return WALSIFT_OK;
}

typedef struct {
    char *at;
    int open_brackets;
    int place; /* In a bracket: 1 at its start, 2 after a caret there, and more once a ] would close it. */
    int separators;
} similar_writer;

static void put_text(similar_writer *w, const char *text)
{
    w->at = put_bytes(w->at, bytes_of(text));
}

static void put_similar(similar_writer *w, char c)
{
    if (!w->open_brackets && (c == '%' || c == '_' || c == '(')) {
        put_text(w, c == '%' ? ".*" : c == '_' ? "." : "(?:");
        return;
    }
    if (c == '\\' || (!w->open_brackets && (c == '.' || c == '^' || c == '$')))
        *w->at++ = '\\';
    *w->at++ = c;
    if (c == '[')
        w->place = w->open_brackets++ ? 3 : 1;
    else if (c == ']' && w->open_brackets && w->place > 2)
        w->open_brackets--;
    else
        w->place = c == '^' && w->place < 3 ? w->place + 1 : 3;
}

walsift_status walsift_similar_to_regex(walsift_bytes pattern, walsift_bytes escape, walsift_bytes *out,
                                        type_context *context)
{
    static const char *const separators[] = { "){1,1}?(", "){1,1}(?:" };
    TRY(check_escape(escape, true, context));
    char *start;
    TRY_ALLOC(context, start, 3 * pattern.size + 32);
    similar_writer w = { .at = start };
    put_text(&w, "^(?:");
    for (scanner s = scan_over(pattern); !scan_done(&s);) {
        if (!take_escape(&s, escape)) {
            put_similar(&w, *s.at++);
        } else if (!w.open_brackets && scan_take(&s, '"')) {
            if (w.separators == COUNT_OF(separators))
                return FAIL_VALUE(
                    context, "2200C",
                    "SQL regular expression may not contain more than two escape-double-quote separators");
            put_text(&w, separators[w.separators++]);
        } else if (!scan_done(&s)) {
            *w.at++ = '\\';
            *w.at++ = *s.at++;
            w.place = 3;
        }
    }
    put_text(&w, ")$");
    *out = bytes_between(start, w.at);
    return WALSIFT_OK;
}

static walsift_status similar_to_escape(const datum *arguments, datum *out, function_call *call)
{
    return walsift_similar_to_regex(arguments[0].bytes,
                                    call->count == 2 ? arguments[1].bytes : bytes_of("\\"), &out->bytes,
                                    &call->context);
}

#define MATCHES(name, type, collation_use, how, ...)                                                         \
    FUNCTION(name, (type, OID_TEXT), OID_BOOL, __VA_ARGS__,                                                  \
             .flags = FUNCTION_COUNTS_CHARACTERS | (collation_use), .variant = (how))
#define FOUR_WAYS(name, type, collation_use, ...)                                                            \
    MATCHES(name, type, collation_use, 0, __VA_ARGS__),                                                      \
        MATCHES("!" name, type, collation_use, MATCH_NEGATED, __VA_ARGS__),                                  \
        MATCHES(name "*", type, FUNCTION_FOLDS_TEXT, MATCH_ANY_CASE, __VA_ARGS__),                           \
        MATCHES("!" name "*", type, FUNCTION_FOLDS_TEXT, MATCH_NEGATED | MATCH_ANY_CASE, __VA_ARGS__)
#define OPERATORS_ON(type)                                                                                   \
    FOUR_WAYS("~~", type, FUNCTION_MATCHES_TEXT, like),                                                      \
        FOUR_WAYS("~", type, FUNCTION_CLASSIFIES_TEXT, match_regex, .prepare = prepare_regex)
#define IN_ANY_CASE(name, pattern, negated, ...)                                                             \
    FUNCTION(name, (OID_CITEXT, pattern), OID_BOOL, __VA_ARGS__,                                             \
             .flags = FUNCTION_COUNTS_CHARACTERS | FUNCTION_FOLDS_TEXT,                                      \
             .variant = MATCH_ANY_CASE | (negated)),                                                         \
        FUNCTION(name "*", (OID_CITEXT, pattern), OID_BOOL, __VA_ARGS__,                                     \
                 .flags = FUNCTION_COUNTS_CHARACTERS | FUNCTION_FOLDS_TEXT,                                  \
                 .variant = MATCH_ANY_CASE | (negated))
#define ON_CITEXT(pattern)                                                                                   \
    IN_ANY_CASE("~~", pattern, 0, like), IN_ANY_CASE("!~~", pattern, MATCH_NEGATED, like),                   \
        IN_ANY_CASE("~", pattern, 0, match_regex, .prepare = prepare_regex),                                 \
        IN_ANY_CASE("!~", pattern, MATCH_NEGATED, match_regex, .prepare = prepare_regex)

const sql_function walsift_pattern_functions[] = {
    OPERATORS_ON(OID_TEXT),
    OPERATORS_ON(OID_BPCHAR),
    OPERATORS_ON(OID_NAME),
    ON_CITEXT(OID_CITEXT),
    ON_CITEXT(OID_TEXT),
    MATCHES("regexp_like", OID_TEXT, FUNCTION_CLASSIFIES_TEXT, 0, match_regex, .prepare = prepare_regex,
            .since = 15),
    FUNCTION("~~", (OID_BYTEA, OID_BYTEA), OID_BOOL, like),
    FUNCTION("!~~", (OID_BYTEA, OID_BYTEA), OID_BOOL, like, .variant = MATCH_NEGATED),
    FUNCTION("like_escape", (OID_TEXT, OID_TEXT), OID_TEXT, like_escape),
    FUNCTION("like_escape", (OID_BYTEA, OID_BYTEA), OID_BYTEA, like_escape),
    FUNCTION("similar_to_escape", (OID_TEXT), OID_TEXT, similar_to_escape),
    FUNCTION("similar_to_escape", (OID_TEXT, OID_TEXT), OID_TEXT, similar_to_escape),
    END_OF_FUNCTIONS,
};
