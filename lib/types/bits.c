#include "types/bits.h"

#include "base/cursor.h"
#include "types/scan.h"
#include "types/string_types.h"

/* Binary digits, which may follow a B, or an X and hexadecimal ones. */
static walsift_status read_bits(walsift_bytes input, datum *out, type_context *context)
{
    scanner s = scan_over(input);
    bool hex = scan_take(&s, 'x') || scan_take(&s, 'X');
    s.at += !hex && ascii_to_lower(scan_peek(&s)) == 'b';
    out->bytes = scan_rest(&s);
    for (const char *at = s.at; at < s.end; at++)
        if (hex_value(*at) >= (hex ? 16U : 2U))
            return FAIL_VALUE(context, "22P02", "a bit string has a character that is not a valid %s digit",
                              hex ? "hexadecimal" : "binary");
    if (!hex)
        return WALSIFT_OK;
    char *digits;
    TRY_ALLOC(context, digits, 4 * out->bytes.size);
    out->bytes = (walsift_bytes){ digits, 4 * out->bytes.size };
    for (size_t i = 0; i < out->bytes.size; i++)
        digits[i] = (char)('0' + (hex_value(s.at[i / 4]) >> (3 - i % 4) & 1));
    return WALSIFT_OK;
}

static walsift_status receive_bits(walsift_bytes input, datum *out, type_context *context)
{
    cursor c = cursor_over(input.data, input.size);
    uint32_t count = cursor_u32(&c);
    if (c.failed || ((uint64_t)count + 7) / 8 != cursor_left(&c))
        return FAIL_BINARY_FORMAT(context, "bit");
    char *digits;
    TRY_ALLOC(context, digits, count);
    for (size_t i = 0; i < count; i++)
        digits[i] = (char)('0' + (c.at[i / 8] >> (7 - i % 8) & 1));
    out->bytes = (walsift_bytes){ digits, count };
    return WALSIFT_OK;
}

static walsift_status cut_bits(datum *value, int32_t typmod, type_context *context)
{
    (void)context;
    value->bytes.size = value->bytes.size < (size_t)typmod ? value->bytes.size : (size_t)typmod;
    return WALSIFT_OK;
}

static walsift_status fit_bits(datum *value, int32_t typmod, type_context *context)
{
    if (value->bytes.size >= (size_t)typmod)
        return cut_bits(value, typmod, context);
    char *digits;
    TRY_ALLOC(context, digits, typmod);
    memset(put_bytes(digits, value->bytes), '0', (size_t)typmod - value->bytes.size);
    value->bytes = (walsift_bytes){ digits, (size_t)typmod };
    return WALSIFT_OK;
}

#define BIT_TYPE(type_oid, type_name, display)                                                               \
    .oid = (type_oid), .name = (type_name), .display_name = (display), .category = CATEGORY_BITS,            \
    .read_text = read_bits, .read_binary = receive_bits, .print = walsift_bytes_print,                       \
    .compare = walsift_bytes_compare, .hash = walsift_bytes_hash

const sql_type walsift_type_bit = { BIT_TYPE(OID_BIT, "bit", "bit"), .apply_typmod = fit_bits };
const sql_type walsift_type_varbit = { BIT_TYPE(OID_VARBIT, "varbit", "bit varying"), .preferred = true,
                                       .apply_typmod = cut_bits };

/* In a layout, xx is a byte of two digits, and x one of one or two. */
static bool has_layout(walsift_bytes input, const char *layout, datum *out)
{
    scanner s = scan_over(input);
    for (uint8_t *byte = out->uuid; *layout; layout++) {
        if (*layout != 'x') {
            if (!scan_take(&s, *layout))
                return false;
            continue;
        }
        unsigned high = hex_value(scan_peek(&s)), low = hex_value(scan_peek_at(&s, 1));
        bool needs_two = layout[1] == 'x';
        if (high > 15 || (needs_two && low > 15))
            return false;
        *byte++ = (uint8_t)(low > 15 ? high : high << 4 | low);
        s.at += low > 15 ? 1 : 2;
        layout += needs_two;
    }
    return scan_done(&s);
}

static walsift_status read_macaddr(walsift_bytes input, datum *out, type_context *context)
{
    static const char *const layouts[] = { "x:x:x:x:x:x",   "x-x-x-x-x-x",    "xxxxxx:xxxxxx",
                                           "xxxxxx-xxxxxx", "xxxx.xxxx.xxxx", "xxxx-xxxx-xxxx",
                                           "xxxxxxxxxxxx" };
    *out = (datum){ .uuid = { 0 } };
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (has_layout(bytes_trim(input), layouts[i], out))
            return WALSIFT_OK;
    /* The server reads with sscanf(), which also takes signs, prefixes and spaces before each byte. */
    size_t digits = 0;
    for (size_t i = 0; i < input.size; i++)
        digits += hex_value(input.data[i]) < 16;
    if (digits < MACADDR_BYTES)
        return FAIL_INPUT_SYNTAX(context, "macaddr");
    return FAIL_UNSUPPORTED(context,
                            "this spelling of a macaddr is not supported: write it as 08:00:2b:01:02:03");
}

/* Six or eight pairs of digits, with one kind of separator after any of them. */
static walsift_status read_macaddr8(walsift_bytes input, datum *out, type_context *context)
{
    scanner s = scan_over(input);
    size_t count = 0;
    char separator = 0;
    *out = (datum){ .uuid = { 0 } };
    /* The server overlooks a last lone character. */
    for (scan_spaces(&s); scan_rest(&s).size >= 2;) {
        unsigned high = hex_value(s.at[0]), low = hex_value(s.at[1]);
        if (count == MACADDR8_BYTES || high > 15 || low > 15)
            return FAIL_INPUT_SYNTAX(context, "macaddr8");
        out->uuid[count++] = (uint8_t)(high << 4 | low);
        s.at += 2;
        char next = scan_peek(&s);
        if ((next == ':' || next == '-' || next == '.') && (!separator || next == separator))
            separator = *s.at++;
        else if (next == ':' || next == '-' || next == '.')
            return FAIL_INPUT_SYNTAX(context, "macaddr8");
        if ((count == MACADDR_BYTES || count == MACADDR8_BYTES) && scan_while(&s, ascii_is_space).size &&
            !scan_done(&s))
            return FAIL_INPUT_SYNTAX(context, "macaddr8");
    }
    if (count == MACADDR_BYTES)
        *out = widened_macaddr(out->uuid);
    return count == MACADDR_BYTES || count == MACADDR8_BYTES ? WALSIFT_OK
                                                             : FAIL_INPUT_SYNTAX(context, "macaddr8");
}

static walsift_status receive_address(walsift_bytes input, size_t size, datum *out, type_context *context)
{
    if (input.size != size)
        return FAIL_BINARY_FORMAT(context, "macaddr");
    *out = (datum){ .uuid = { 0 } };
    memcpy(out->uuid, input.data, size);
    return WALSIFT_OK;
}

static walsift_status print_address(const datum *value, size_t size, walsift_bytes *out,
                                    type_context *context)
{
    char *text;
    TRY_ALLOC(context, text, 3 * size);
    for (size_t i = 0; i < size; i++)
        *put_hex_byte(text + 3 * i, value->uuid[i]) = ':';
    *out = (walsift_bytes){ text, 3 * size - 1 };
    return WALSIFT_OK;
}

static int compare_addresses(const datum *a, const datum *b)
{
    return memcmp(a->uuid, b->uuid, MACADDR8_BYTES);
}

#define DEFINE_ADDRESS(type, type_oid, size)                                                                 \
    static walsift_status receive_##type(walsift_bytes input, datum *out, type_context *context)             \
    {                                                                                                        \
        return receive_address(input, size, out, context);                                                   \
    }                                                                                                        \
    static walsift_status print_##type(const datum *value, walsift_bytes *out, type_context *context)        \
    {                                                                                                        \
        return print_address(value, size, out, context);                                                     \
    }                                                                                                        \
    const sql_type walsift_type_##type = { .oid = (type_oid),                                                \
                                           .name = #type,                                                    \
                                           .display_name = #type,                                            \
                                           .category = CATEGORY_USER,                                        \
                                           .read_text = read_##type,                                         \
                                           .read_binary = receive_##type,                                    \
                                           .print = print_##type,                                            \
                                           .compare = compare_addresses };

DEFINE_ADDRESS(macaddr, OID_MACADDR, MACADDR_BYTES)
DEFINE_ADDRESS(macaddr8, OID_MACADDR8, MACADDR8_BYTES)
