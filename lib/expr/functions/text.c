/* Functions on text, and the casts among the text types. */
#include "expr/string_functions.h"

#include "expr/characters.h"
#include "expr/collation.h"
#include "types/array.h"
#include "types/string_types.h"

static walsift_status length(const datum *arguments, datum *out, function_call *call)
{
    bool padded = call->function->arguments[0] == OID_BPCHAR;
    out->integer = count_characters(padded ? without_padding(arguments[0].bytes) : arguments[0].bytes);
    return WALSIFT_OK;
}

static walsift_status change_case(const datum *arguments, datum *out, function_call *call)
{
    return walsift_collation_fold(call->collation, arguments[0].bytes, (letter_case)call->function->variant,
                                  &out->bytes, &call->context);
}

static walsift_status left(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    walsift_bytes text = arguments[0].bytes;
    int64_t count = arguments[1].integer;
    out->bytes =
        (walsift_bytes){ text.data,
                         size_of_characters(text, count < 0 ? count_characters(text) + count : count) };
    return WALSIFT_OK;
}

static walsift_status right(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes text = arguments[0].bytes;
    int64_t count = arguments[1].integer;
    if (count == INT32_MIN)
        return FAIL_UNSUPPORTED(
            &call->context,
            "right() is not supported with the smallest integer: minor releases of the server differ on it");
    size_t skipped = size_of_characters(text, count < 0 ? -count : count_characters(text) - count);
    out->bytes = (walsift_bytes){ text.data + skipped, text.size - skipped };
    return WALSIFT_OK;
}

static walsift_status starts_with(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    walsift_bytes text = arguments[0].bytes, prefix = arguments[1].bytes;
    out->integer = text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
    return WALSIFT_OK;
}

/* Takes the text before the next separator, and that too. True if there was one; an empty one never is. */
static bool take_field(walsift_bytes *rest, walsift_bytes separator, walsift_bytes *field,
                       const function_call *call)
{
    const char *found = separator.size ? walsift_string_find(*rest, separator, &call->context) : NULL;
    *field = found ? bytes_between(rest->data, found) : *rest;
    if (found)
        *rest = bytes_between(found + separator.size, rest->data + rest->size);
    return found != NULL;
}

static int64_t count_fields(walsift_bytes text, walsift_bytes separator, const function_call *call)
{
    int64_t count = 1;
    for (walsift_bytes field; take_field(&text, separator, &field, call);)
        count++;
    return count;
}

static walsift_status split_part(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes rest = arguments[0].bytes, separator = arguments[1].bytes;
    int64_t wanted = arguments[2].integer;
    if (wanted == 0 || (wanted < 0 && !server_at_least(&call->context, 14)))
        return FAIL_VALUE(&call->context, "22023", "field position is not valid");
    if (wanted < 0)
        wanted += count_fields(rest, separator, call) + 1;
    for (bool more = true; more && wanted > 0;) {
        more = take_field(&rest, separator, &out->bytes, call);
        if (--wanted == 0)
            return WALSIFT_OK;
    }
    out->bytes = bytes_of("");
    return WALSIFT_OK;
}

/* A NULL separator splits into characters. A third argument is the text that stands for NULL. */
static walsift_status split(const datum *arguments, datum *out, function_call *call)
{
    call->returns_null = call->nulls[0];
    if (call->returns_null)
        return WALSIFT_OK;
    walsift_bytes rest = arguments[0].bytes, separator = arguments[1].bytes;
    int64_t count = !rest.size       ? 0
                    : call->nulls[1] ? count_characters(rest)
                                     : count_fields(rest, separator, call);
    array_builder builder;
    TRY(walsift_array_builder_open(&walsift_type_text, (size_t)count, &builder, &call->context));
    for (int64_t i = 0; i < count; i++) {
        walsift_bytes *field = &builder.items[i].bytes;
        if (call->nulls[1]) {
            *field = (walsift_bytes){ rest.data, size_of_characters(rest, 1) };
            rest = (walsift_bytes){ rest.data + field->size, rest.size - field->size };
        } else {
            take_field(&rest, separator, field, call);
        }
        builder.nulls[i] =
            call->count == 3 && !call->nulls[2] && bytes_compare(*field, arguments[2].bytes) == 0;
    }
    out->array = builder.array;
    return WALSIFT_OK;
}

static walsift_status replace(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes rest = arguments[0].bytes, from = arguments[1].bytes, to = arguments[2].bytes, field;
    uint64_t found = (uint64_t)count_fields(rest, from, call) - 1;
    char *start;
    TRY(walsift_string_allocate(rest.size - found * from.size + found * to.size, &start, &call->context));
    char *at = start;
    while (take_field(&rest, from, &field, call))
        at = put_bytes(put_bytes(at, field), to);
    out->bytes = bytes_between(start, put_bytes(at, field));
    return WALSIFT_OK;
}

static walsift_status translate(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes from = arguments[1].bytes, to = arguments[2].bytes;
    char *start;
    TRY_ALLOC(&call->context, start, arguments[0].bytes.size * MAX_CHARACTER_BYTES);
    char *written = start;
    for (scanner s = scan_over(arguments[0].bytes); !scan_done(&s);) {
        walsift_bytes character = bytes_between(s.at, next_character(s.at, s.end));
        s.at += character.size;
        const char *found = walsift_string_find(from, character, &call->context);
        if (!found) {
            written = put_bytes(written, character);
            continue;
        }
        scanner replacement = scan_over(to);
        replacement.at += size_of_characters(to, count_characters(bytes_between(from.data, found)));
        if (!scan_done(&replacement))
            written = put_character(written, scan_character(&replacement));
    }
    out->bytes = bytes_between(start, written);
    return WALSIFT_OK;
}

static char *put_repeated(char *at, walsift_bytes text, uint64_t times, const function_call *call)
{
    for (; times && text.size; times--) {
        at = put_bytes(at, text);
        count_work(&call->context, text.size + STEP_WORK);
    }
    return at;
}

static walsift_status repeat(const datum *arguments, datum *out, function_call *call)
{
    uint64_t times = arguments[1].integer > 0 ? (uint64_t)arguments[1].integer : 0;
    char *start;
    TRY(walsift_string_allocate(times * arguments[0].bytes.size, &start, &call->context));
    out->bytes = bytes_between(start, put_repeated(start, arguments[0].bytes, times, call));
    return WALSIFT_OK;
}

/* `variant` is 1 to pad on the left. */
static walsift_status pad(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes text = arguments[0].bytes, filler = call->count == 3 ? arguments[2].bytes : bytes_of(" ");
    int64_t wanted = arguments[1].integer > 0 ? arguments[1].integer : 0;
    text.size = size_of_characters(text, wanted);
    int64_t each = count_characters(filler), missing = each ? wanted - count_characters(text) : 0;
    uint64_t times = each ? (uint64_t)(missing / each) : 0;
    walsift_bytes part = { filler.data, each ? size_of_characters(filler, missing % each) : 0 };
    /* The server allows for the widest characters, and fails if that is too much. */
    uint64_t widest = each ? (uint64_t)wanted * MAX_CHARACTER_BYTES : 0;
    uint64_t size = text.size + times * filler.size + part.size;
    char *start;
    TRY(walsift_string_allocate(widest > size ? widest : size, &start, &call->context));
    char *at = call->function->variant ? start : put_bytes(start, text);
    at = put_bytes(put_repeated(at, filler, times, call), part);
    out->bytes = bytes_between(start, call->function->variant ? put_bytes(at, text) : at);
    return WALSIFT_OK;
}

static walsift_status reverse(const datum *arguments, datum *out, function_call *call)
{
    char *start;
    TRY_ALLOC(&call->context, start, arguments[0].bytes.size);
    for (scanner s = scan_over(arguments[0].bytes); !scan_done(&s);) {
        const char *next = next_character(s.at, s.end);
        put_bytes(start + (s.end - next), bytes_between(s.at, next));
        s.at = next;
        count_work(&call->context, STEP_WORK);
    }
    out->bytes = (walsift_bytes){ start, arguments[0].bytes.size };
    return WALSIFT_OK;
}

static walsift_status first_code(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    scanner s = scan_over(arguments[0].bytes);
    out->integer = scan_done(&s) ? 0 : scan_character(&s);
    return WALSIFT_OK;
}

static walsift_status from_code(const datum *arguments, datum *out, function_call *call)
{
    int64_t code = arguments[0].integer;
    if (code < 0 && server_at_least(&call->context, 15))
        return FAIL_VALUE(&call->context, "22023", "character number must be positive");
    if (code <= 0 || code > MAX_CODE_POINT || is_surrogate((uint32_t)code))
        return FAIL_VALUE(&call->context, "54000", "requested character not valid for encoding");
    char *start;
    TRY_ALLOC(&call->context, start, MAX_CHARACTER_BYTES);
    out->bytes = bytes_between(start, put_character(start, (uint32_t)code));
    return WALSIFT_OK;
}

/* concat, and with a `variant` of 1 concat_ws, whose first argument is the separator. */
static walsift_status concat(const datum *arguments, datum *out, function_call *call)
{
    uint32_t first = (uint32_t)call->function->variant;
    call->returns_null = first && call->nulls[0];
    walsift_bytes separator = first && !call->returns_null ? arguments[0].bytes : bytes_of("");
    walsift_bytes *parts;
    TRY_ALLOC(&call->context, parts, call->count);
    size_t count = 0;
    uint64_t size = 0;
    for (uint32_t i = first; i < call->count; i++) {
        if (call->nulls[i])
            continue;
        TRY(call->types[i]->print(&arguments[i], &parts[count], &call->context));
        size += parts[count++].size + separator.size;
    }
    char *start;
    TRY(walsift_string_allocate(size, &start, &call->context));
    char *at = start;
    for (size_t i = 0; i < count; i++)
        at = put_bytes(i ? put_bytes(at, separator) : at, parts[i]);
    out->bytes = bytes_between(start, at);
    return WALSIFT_OK;
}

/* To name and "char" through their input, which cuts the text short. */
static walsift_status convert(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes text;
    TRY(call->types[0]->print(arguments, &text, &call->context));
    if (call->function->arguments[0] == OID_BPCHAR && call->function->result != OID_CHAR)
        text = without_padding(text);
    return type_read_text(call->result_type, text, out, &call->context);
}

#define COUNTING(name, arguments, result, ...)                                                               \
    FUNCTION(name, arguments, result, __VA_ARGS__, .flags = FUNCTION_COUNTS_CHARACTERS)
#define LENGTH(name)                                                                                         \
    COUNTING(name, (OID_TEXT), OID_INT4, length), COUNTING(name, (OID_BPCHAR), OID_INT4, length)
#define OCTETS(name, type, each)                                                                             \
    FUNCTION(name, (type), OID_INT4, walsift_string_octets, .flags = FUNCTION_NEEDS_UTF8, .variant = (each))
#define CASE(name, wanted)                                                                                   \
    FUNCTION(name, (OID_TEXT), OID_TEXT, change_case, .flags = FUNCTION_FOLDS_TEXT, .variant = (wanted))
#define TRIM(name, ends)                                                                                     \
    FUNCTION(name, (OID_TEXT), OID_TEXT, walsift_string_trim, .variant = (ends)),                            \
        COUNTING(name, (OID_TEXT, OID_TEXT), OID_TEXT, walsift_string_trim, .variant = (ends))
#define SUBSTRING(name)                                                                                      \
    COUNTING(name, (OID_TEXT, OID_INT4), OID_TEXT, walsift_string_substring),                                \
        COUNTING(name, (OID_TEXT, OID_INT4, OID_INT4), OID_TEXT, walsift_string_substring)
#define PAD(name, on_left)                                                                                   \
    COUNTING(name, (OID_TEXT, OID_INT4), OID_TEXT, pad, .variant = (on_left)),                               \
        COUNTING(name, (OID_TEXT, OID_INT4, OID_TEXT), OID_TEXT, pad, .variant = (on_left))
#define POSITION(name)                                                                                       \
    FUNCTION(name, (OID_TEXT, OID_TEXT), OID_INT4, walsift_string_position,                                  \
             .flags = FUNCTION_MATCHES_TEXT | FUNCTION_COUNTS_CHARACTERS)
#define JOIN_ANY(a, b)                                                                                       \
    FUNCTION("||", (a, b), OID_TEXT, walsift_string_concatenate, .flags = FUNCTION_TAKES_ANY_AS_TEXT)
#define IMPLICIT(from, to, body) CAST(from, to, body, .flags = FUNCTION_IMPLICIT)
#define SPLIT_FLAGS (FUNCTION_TAKES_NULLS | FUNCTION_MATCHES_TEXT | FUNCTION_COUNTS_CHARACTERS)
#define CONCAT_FLAGS (FUNCTION_TAKES_NULLS | FUNCTION_VARIADIC | FUNCTION_STABLE | FUNCTION_PRINTS)

const sql_function walsift_text_functions[] = {
    FUNCTION("||", (OID_TEXT, OID_TEXT), OID_TEXT, walsift_string_concatenate),
    JOIN_ANY(OID_TEXT, OID_ANYNONARRAY),
    JOIN_ANY(OID_ANYNONARRAY, OID_TEXT),
    FUNCTION("concat", (OID_ANY), OID_TEXT, concat, .flags = CONCAT_FLAGS),
    FUNCTION("concat_ws", (OID_TEXT, OID_ANY), OID_TEXT, concat, .flags = CONCAT_FLAGS, .variant = 1),
    LENGTH("length"),
    LENGTH("char_length"),
    LENGTH("character_length"),
    OCTETS("octet_length", OID_TEXT, 1),
    OCTETS("octet_length", OID_BPCHAR, 1),
    OCTETS("bit_length", OID_TEXT, 8),
    CASE("lower", CASE_LOWER),
    CASE("upper", CASE_UPPER),
    CASE("initcap", CASE_TITLE),
    TRIM("btrim", TRIM_START | TRIM_END),
    TRIM("ltrim", TRIM_START),
    TRIM("rtrim", TRIM_END),
    SUBSTRING("substring"),
    SUBSTRING("substr"),
    PAD("lpad", 1),
    PAD("rpad", 0),
    POSITION("position"),
    POSITION("strpos"),
    COUNTING("overlay", (OID_TEXT, OID_TEXT, OID_INT4), OID_TEXT, walsift_string_overlay),
    COUNTING("overlay", (OID_TEXT, OID_TEXT, OID_INT4, OID_INT4), OID_TEXT, walsift_string_overlay),
    COUNTING("left", (OID_TEXT, OID_INT4), OID_TEXT, left),
    COUNTING("right", (OID_TEXT, OID_INT4), OID_TEXT, right),
    COUNTING("reverse", (OID_TEXT), OID_TEXT, reverse),
    COUNTING("translate", (OID_TEXT, OID_TEXT, OID_TEXT), OID_TEXT, translate),
    FUNCTION("repeat", (OID_TEXT, OID_INT4), OID_TEXT, repeat),
    FUNCTION("starts_with", (OID_TEXT, OID_TEXT), OID_BOOL, starts_with, .flags = FUNCTION_MATCHES_TEXT),
    FUNCTION("^@", (OID_TEXT, OID_TEXT), OID_BOOL, starts_with, .flags = FUNCTION_MATCHES_TEXT),
    FUNCTION("split_part", (OID_TEXT, OID_TEXT, OID_INT4), OID_TEXT, split_part,
             .flags = FUNCTION_MATCHES_TEXT),
    FUNCTION("string_to_array", (OID_TEXT, OID_TEXT), OID_TEXT_ARRAY, split, .flags = SPLIT_FLAGS),
    FUNCTION("string_to_array", (OID_TEXT, OID_TEXT, OID_TEXT), OID_TEXT_ARRAY, split, .flags = SPLIT_FLAGS),
    FUNCTION("replace", (OID_TEXT, OID_TEXT, OID_TEXT), OID_TEXT, replace, .flags = FUNCTION_MATCHES_TEXT),
    FUNCTION("ascii", (OID_TEXT), OID_INT4, first_code, .flags = FUNCTION_NEEDS_UTF8),
    FUNCTION("chr", (OID_INT4), OID_TEXT, from_code, .flags = FUNCTION_NEEDS_UTF8),
    IMPLICIT(OID_TEXT, OID_VARCHAR, NULL),
    IMPLICIT(OID_TEXT, OID_BPCHAR, NULL),
    IMPLICIT(OID_TEXT, OID_NAME, convert),
    IMPLICIT(OID_VARCHAR, OID_TEXT, NULL),
    IMPLICIT(OID_VARCHAR, OID_BPCHAR, NULL),
    IMPLICIT(OID_VARCHAR, OID_NAME, convert),
    IMPLICIT(OID_BPCHAR, OID_TEXT, convert),
    IMPLICIT(OID_BPCHAR, OID_VARCHAR, convert),
    IMPLICIT(OID_BPCHAR, OID_NAME, convert),
    IMPLICIT(OID_NAME, OID_TEXT, NULL),
    IMPLICIT(OID_CHAR, OID_TEXT, convert),
    END_OF_FUNCTIONS,
};
