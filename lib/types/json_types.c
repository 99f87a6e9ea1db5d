/* The two types, and the quick check that a text is already as jsonb prints it. */
#include "types/json_types.h"

#include "types/numeric.h"
#include "types/opaque_types.h"
#include "types/string_types.h"

enum {
    /* The quick check recurses this far. It leaves deeper documents to the parser, which does not. */
    QUICK_CHECK_DEPTH = 64
};

/* Takes the next byte that the inside of a string stands for. 0 for an escape that jsonb does not print. */
static uint8_t take_decoded(scanner *s)
{
    static const char escaped[] = JSONB_ESCAPED, letters[] = JSONB_ESCAPE_LETTERS;
    if (!scan_take(s, '\\'))
        return (uint8_t)*s->at++;
    const char *letter = memchr(letters, scan_peek(s), sizeof letters - 1);
    if (letter) {
        s->at++;
        return (uint8_t)escaped[letter - letters];
    }
    unsigned code = hex_value(scan_peek_at(s, 3)) * 16 + hex_value(scan_peek_at(s, 4));
    char printed[] = "u00XX";
    put_hex_byte(printed + 3, (uint8_t)code);
    if (scan_rest(s).size < 5 || code >= ' ' || memcmp(s->at, printed, 5) != 0 || strchr(escaped, (int)code))
        return 0;
    s->at += 5;
    return (uint8_t)code;
}

int walsift_jsonb_compare_strings(walsift_bytes a, walsift_bytes b)
{
    scanner x = scan_over(a), y = scan_over(b);
    while (!scan_done(&x) && !scan_done(&y)) {
        int order = take_decoded(&x) - take_decoded(&y);
        if (order)
            return order;
    }
    return scan_done(&y) - scan_done(&x);
}

bool walsift_jsonb_string_is(walsift_bytes inside, walsift_bytes text)
{
    scanner printed = scan_over(inside), plain = scan_over(text);
    while (!scan_done(&printed)) {
        if (scan_done(&plain) || take_decoded(&printed) != (uint8_t)*plain.at++)
            return false;
    }
    return scan_done(&plain);
}

typedef struct {
    walsift_bytes inside;
    size_t length; /* Of what it stands for. */
} printed_string;

static bool is_plain(char c)
{
    return (uint8_t)c >= ' ' && c != '"' && c != '\\';
}

static inline bool take_printed_string(scanner *s, printed_string *out)
{
    if (!scan_take(s, '"'))
        return false;
    const char *start = s->at;
    out->length = scan_while(s, is_plain).size;
    while (UNLIKELY(scan_peek(s) == '\\')) {
        if (!take_decoded(s))
            return false;
        out->length += 1 + scan_while(s, is_plain).size;
    }
    out->inside = bytes_between(start, s->at);
    return scan_take(s, '"');
}

static bool is_zero_digit(char c)
{
    return c == '0' || c == '.';
}

static bool take_printed_number(scanner *s)
{
    bool negative = scan_take(s, '-');
    const char *start = s->at;
    if ((!scan_take(s, '0') && !scan_while(s, ascii_is_digit).size) ||
        (scan_take(s, '.') && !scan_while(s, ascii_is_digit).size))
        return false;
    scanner digits = { start, s->at };
    scan_while(&digits, is_zero_digit);
    return !(negative && scan_done(&digits)) && s->at - start <= NUMERIC_MAX_SCALE;
}

static bool take_next_key(scanner *s, printed_string *key)
{
    printed_string previous = *key;
    if (!take_printed_string(s, key) || !scan_take(s, ':') || !scan_take(s, ' '))
        return false;
    if (!previous.inside.data || previous.length != key->length)
        return previous.length <= key->length;
    return walsift_jsonb_compare_strings(previous.inside, key->inside) < 0;
}

static bool take_printed(scanner *s, int depth)
{
    if (scan_done(s))
        return false;
    printed_string string = { 0 };
    json_kind kind = json_kind_of(scan_rest(s));
    if (kind == JSON_STRING)
        return take_printed_string(s, &string);
    if (kind < JSON_ARRAY)
        return kind == JSON_NUMBER ? take_printed_number(s) : json_take_word(s);
    char closer = *s->at++ == '{' ? '}' : ']';
    if (depth == QUICK_CHECK_DEPTH)
        return false;
    if (scan_take(s, closer))
        return true;
    do {
        if ((kind == JSON_OBJECT && !take_next_key(s, &string)) || !take_printed(s, depth + 1))
            return false;
        if (scan_take(s, closer))
            return true;
    } while (scan_take(s, ',') && scan_take(s, ' '));
    return false;
}

static walsift_status read_jsonb(walsift_bytes input, datum *out, type_context *context)
{
    scanner s = scan_over(input);
    out->bytes = input;
    return take_printed(&s, 0) && scan_done(&s) ? WALSIFT_OK
                                                : walsift_jsonb_normalize(input, &out->bytes, context);
}

static walsift_status receive_jsonb(walsift_bytes input, datum *out, type_context *context)
{
    TRY(walsift_versioned_text_show(input, out, context));
    return read_jsonb(out->bytes, out, context);
}

static walsift_status read_json(walsift_bytes input, datum *out, type_context *context)
{
    out->bytes = input;
    return walsift_json_check(input, false, context);
}

const sql_type walsift_type_json = {
    .oid = OID_JSON,
    .name = "json",
    .display_name = "json",
    .category = CATEGORY_USER,
    .read_text = read_json,
    .read_binary = read_json,
    .print = walsift_bytes_print,
};

const sql_type walsift_type_jsonb = {
    .oid = OID_JSONB,
    .name = "jsonb",
    .display_name = "jsonb",
    .category = CATEGORY_USER,
    .read_text = read_jsonb,
    .read_binary = receive_jsonb,
    .print = walsift_bytes_print,
    .compare = walsift_jsonb_compare,
};
