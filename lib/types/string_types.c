#include "types/string_types.h"

#include "types/integer.h"
#include "types/scan.h"

enum {
    NAME_MAX_BYTES = 63,
    LENGTH_TYPMOD_OFFSET = 4,
    UUID_BYTES = 16,
    UUID_TEXT_BYTES = 36
};

walsift_status walsift_bytes_borrow(walsift_bytes input, datum *out, type_context *context)
{
    (void)context;
    out->bytes = input;
    return WALSIFT_OK;
}

walsift_status walsift_bytes_print(const datum *value, walsift_bytes *out, type_context *context)
{
    (void)context;
    *out = value->bytes;
    return WALSIFT_OK;
}

int walsift_bytes_compare(const datum *a, const datum *b)
{
    return bytes_compare(a->bytes, b->bytes);
}

uint64_t walsift_bytes_hash(const datum *value)
{
    uint64_t hash = UINT64_C(0xCBF29CE484222325); /* FNV-1a */
    for (size_t i = 0; i < value->bytes.size; i++)
        hash = (hash ^ (uint8_t)value->bytes.data[i]) * UINT64_C(0x100000001B3);
    return hash ^ hash >> 32;
}

static int compare_padded(const datum *a, const datum *b)
{
    return bytes_compare(without_padding(a->bytes), without_padding(b->bytes));
}

static uint64_t hash_padded(const datum *value)
{
    return walsift_bytes_hash(&(datum){ .bytes = without_padding(value->bytes) });
}

static bool continues_character(char byte)
{
    return ((uint8_t)byte & 0xC0) == 0x80;
}

static walsift_status read_name(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size > NAME_MAX_BYTES)
        for (input.size = NAME_MAX_BYTES; input.size && continues_character(input.data[input.size]);)
            input.size--;
    return walsift_bytes_borrow(input, out, context);
}

/* Cuts the text to its declared length, and returns how many characters it lacks of that. */
static size_t cut_to_length(walsift_bytes *text, int32_t typmod)
{
    if (typmod < LENGTH_TYPMOD_OFFSET)
        return 0;
    size_t wanted = (size_t)(typmod - LENGTH_TYPMOD_OFFSET), size = 0;
    for (; wanted && size < text->size; wanted--)
        for (size++; size < text->size && continues_character(text->data[size]);)
            size++;
    text->size = size;
    return wanted;
}

static walsift_status limit_length(datum *value, int32_t typmod, type_context *context)
{
    (void)context;
    cut_to_length(&value->bytes, typmod);
    return WALSIFT_OK;
}

static walsift_status pad_to_length(datum *value, int32_t typmod, type_context *context)
{
    size_t padding = cut_to_length(&value->bytes, typmod);
    if (!padding)
        return WALSIFT_OK;
    char *text;
    TRY_ALLOC(context, text, value->bytes.size + padding);
    memset(put_bytes(text, value->bytes), ' ', padding);
    value->bytes = (walsift_bytes){ text, value->bytes.size + padding };
    return WALSIFT_OK;
}

/* Takes a backslash and three octal digits, the first of them at most `highest`. */
static bool take_octal_escape(scanner *s, unsigned highest, char *out)
{
    unsigned high = hex_value(scan_peek_at(s, 1)), middle = hex_value(scan_peek_at(s, 2));
    unsigned low = hex_value(scan_peek_at(s, 3));
    if (scan_peek(s) != '\\' || high > highest || middle > 7 || low > 7)
        return false;
    *out = (char)(high << 6 | middle << 3 | low);
    s->at += 4;
    return true;
}

static walsift_status read_char(walsift_bytes input, datum *out, type_context *context)
{
    scanner s = scan_over(input);
    char byte = scan_peek(&s);
    if (input.size == 4 && server_at_least(context, 15))
        take_octal_escape(&s, 7, &byte);
    out->integer = (uint8_t)byte;
    return WALSIFT_OK;
}

static walsift_status receive_char(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != 1)
        return FAIL_BINARY_FORMAT(context, "\"char\"");
    out->integer = (uint8_t)input.data[0];
    return WALSIFT_OK;
}

static walsift_status print_char(const datum *value, walsift_bytes *out, type_context *context)
{
    char *text;
    TRY_ALLOC(context, text, 4);
    text[0] = (char)value->integer;
    *out = (walsift_bytes){ text, value->integer != 0 };
    if (value->integer >= 0x80 && server_at_least(context, 15)) {
        text[0] = '\\';
        for (int i = 1; i <= 3; i++)
            text[i] = (char)('0' + (value->integer >> (9 - 3 * i) & 7));
        out->size = 4;
    }
    return WALSIFT_OK;
}

static walsift_status take_hex_byte(scanner *s, char *out, type_context *context)
{
    unsigned high = hex_value(*s->at++), low = hex_value(scan_peek(s));
    if (high < 16 && scan_done(s))
        return FAIL_VALUE(context, "22023", "invalid hexadecimal data: odd number of digits");
    if (high > 15 || low > 15)
        return FAIL_VALUE(context, "22023", "invalid hexadecimal digit");
    s->at++;
    *out = (char)(high << 4 | low);
    return WALSIFT_OK;
}

static walsift_status take_escaped_byte(scanner *s, char *out, type_context *context)
{
    if (take_octal_escape(s, 3, out))
        return WALSIFT_OK;
    *out = *s->at++;
    return *out != '\\' || scan_take(s, '\\') ? WALSIFT_OK : FAIL_INPUT_SYNTAX(context, "bytea");
}

static walsift_status read_bytea(walsift_bytes input, datum *out, type_context *context)
{
    scanner s = scan_over(input);
    bool hex = scan_peek(&s) == '\\' && scan_peek_at(&s, 1) == 'x';
    char *bytes;
    TRY_ALLOC(context, bytes, hex ? input.size / 2 : input.size);
    char *at = bytes;
    const char *counted = s.at;
    for (s.at += hex ? 2 : 0; !scan_done(&s);) {
        count_work_in_scan(context, &counted, s.at);
        if (!hex)
            TRY(take_escaped_byte(&s, at++, context));
        else if (*s.at == ' ' || *s.at == '\t' || *s.at == '\n' || *s.at == '\r')
            s.at++;
        else
            TRY(take_hex_byte(&s, at++, context));
    }
    out->bytes = bytes_between(bytes, at);
    return WALSIFT_OK;
}

static walsift_status print_bytea(const datum *value, walsift_bytes *out, type_context *context)
{
    char *text;
    TRY_ALLOC(context, text, 2 + 2 * value->bytes.size);
    char *at = put_bytes(text, bytes_of("\\x"));
    const char *counted = value->bytes.data;
    for (scanner s = scan_over(value->bytes); !scan_done(&s); s.at++) {
        count_work_in_scan(context, &counted, s.at);
        at = put_hex_byte(at, (uint8_t)*s.at);
    }
    *out = bytes_between(text, at);
    return WALSIFT_OK;
}

/* A hyphen may follow any group of four digits, and braces may surround the whole. */
static walsift_status read_uuid(walsift_bytes input, datum *out, type_context *context)
{
    scanner s = scan_over(input);
    bool braces = scan_take(&s, '{');
    for (int i = 0; i < UUID_BYTES; i++) {
        if (s.end - s.at < 2)
            return FAIL_INPUT_SYNTAX(context, "uuid");
        unsigned high = hex_value(s.at[0]), low = hex_value(s.at[1]);
        if ((high | low) > 15)
            return FAIL_INPUT_SYNTAX(context, "uuid");
        out->uuid[i] = (uint8_t)(high << 4 | low);
        s.at += 2;
        if (i % 2 && i < UUID_BYTES - 1)
            scan_take(&s, '-');
    }
    return (!braces || scan_take(&s, '}')) && scan_done(&s) ? WALSIFT_OK : FAIL_INPUT_SYNTAX(context, "uuid");
}

static walsift_status receive_uuid(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != UUID_BYTES)
        return FAIL_BINARY_FORMAT(context, "uuid");
    memcpy(out->uuid, input.data, UUID_BYTES);
    return WALSIFT_OK;
}

static walsift_status print_uuid(const datum *value, walsift_bytes *out, type_context *context)
{
    char *text;
    TRY_ALLOC(context, text, UUID_TEXT_BYTES);
    *out = (walsift_bytes){ text, UUID_TEXT_BYTES };
    for (int i = 0; i < UUID_BYTES; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *text++ = '-';
        text = put_hex_byte(text, value->uuid[i]);
    }
    return WALSIFT_OK;
}

static int compare_uuids(const datum *a, const datum *b)
{
    return memcmp(a->uuid, b->uuid, UUID_BYTES);
}

static uint64_t hash_uuid(const datum *value)
{
    return walsift_bytes_hash(&(datum){ .bytes = { (const char *)value->uuid, UUID_BYTES } });
}

#define STRING_TYPE(type_oid, type_name, display)                                                            \
    .oid = (type_oid), .name = (type_name), .display_name = (display), .category = CATEGORY_STRING,          \
    .collatable = true, .read_binary = walsift_bytes_borrow, .print = walsift_bytes_print

const sql_type walsift_type_text = {
    STRING_TYPE(OID_TEXT, "text", "text"), .preferred = true,          .read_text = walsift_bytes_borrow,
    .compare = walsift_bytes_compare,      .hash = walsift_bytes_hash,
};

const sql_type walsift_type_varchar = {
    STRING_TYPE(OID_VARCHAR, "varchar", "character varying"),
    .read_text = walsift_bytes_borrow,
    .compare = walsift_bytes_compare,
    .hash = walsift_bytes_hash,
    .apply_typmod = limit_length,
};

const sql_type walsift_type_bpchar = {
    STRING_TYPE(OID_BPCHAR, "bpchar", "character"),
    .read_text = walsift_bytes_borrow,
    .compare = compare_padded,
    .hash = hash_padded,
    .apply_typmod = pad_to_length,
};

const sql_type walsift_type_name = {
    STRING_TYPE(OID_NAME, "name", "name"),
    .read_text = read_name,
    .compare = walsift_bytes_compare,
    .hash = walsift_bytes_hash,
};

/* It has no `compare`, since even its equality depends on the database's locale. */
const sql_type walsift_type_citext = { STRING_TYPE(OID_CITEXT, "citext", "citext"),
                                       .read_text = walsift_bytes_borrow };

const sql_type walsift_type_enum = {
    .oid = OID_ANYENUM,
    .name = "anyenum",
    .display_name = "anyenum",
    .category = CATEGORY_ENUM,
    .read_text = walsift_bytes_borrow,
    .read_binary = walsift_bytes_borrow,
    .print = walsift_bytes_print,
    .compare = walsift_bytes_compare,
    .hash = walsift_bytes_hash,
};

const sql_type walsift_type_char = {
    .oid = OID_CHAR,
    .name = "char",
    .display_name = "\"char\"",
    .category = CATEGORY_INTERNAL,
    .read_text = read_char,
    .read_binary = receive_char,
    .print = print_char,
    .compare = walsift_integer_compare,
    .hash = walsift_integer_hash,
};

const sql_type walsift_type_bytea = {
    .oid = OID_BYTEA,
    .name = "bytea",
    .display_name = "bytea",
    .category = CATEGORY_USER,
    .read_text = read_bytea,
    .read_binary = walsift_bytes_borrow,
    .print = print_bytea,
    .compare = walsift_bytes_compare,
    .hash = walsift_bytes_hash,
};

const sql_type walsift_type_uuid = {
    .oid = OID_UUID,
    .name = "uuid",
    .display_name = "uuid",
    .category = CATEGORY_USER,
    .read_text = read_uuid,
    .read_binary = receive_uuid,
    .print = print_uuid,
    .compare = compare_uuids,
    .hash = hash_uuid,
};
