/* Binary values as text, also for common types that we cannot compute with. */
#include "base/cursor.h"
#include "types/array.h"
#include "types/datetime.h"
#include "types/json_types.h"
#include "types/session.h"
#include "types/string_types.h"

enum {
    SHORT_TEXT_BYTES = 40,
    MAX_ZONE_SECONDS = 16 * 3600,
    RANGE_EMPTY = 1,
    RANGE_HOLDS_LOWER = 2,
    RANGE_HOLDS_UPPER = 4,
    RANGE_NO_LOWER = 8,
    RANGE_NO_UPPER = 16
};

/* Each reader here gives the value's text, in datum.bytes. */

static walsift_status keep_text(const char *start, const char *end, datum *out, type_context *context)
{
    size_t size = (size_t)(end - start);
    out->bytes = (walsift_bytes){ walsift_arena_copy(context->arena, start, size), size };
    return out->bytes.data ? WALSIFT_OK : FAIL_NOMEM(context->error);
}

static walsift_status convert(const sql_type *type, walsift_bytes binary, walsift_bytes *out,
                              type_context *context)
{
    datum value;
    TRY(type_read_binary(type, binary, &value, context));
    return type->print(&value, out, context);
}

static walsift_status show_verbatim(walsift_bytes input, datum *out, type_context *context)
{
    return walsift_type_text.read_binary(input, out, context);
}

static walsift_status show_timetz(walsift_bytes input, datum *out, type_context *context)
{
    cursor c = cursor_over(input.data, input.size);
    uint64_t micros = cursor_u64(&c);
    int32_t west = (int32_t)cursor_u32(&c);
    uint64_t seconds = magnitude_of(west);
    if (input.size != 12 || micros > MICROS_PER_DAY || seconds >= MAX_ZONE_SECONDS)
        return FAIL_BINARY_FORMAT(context, "time with time zone");
    char text[SHORT_TEXT_BYTES], *at = walsift_put_time(text, micros);
    *at++ = west > 0 ? '-' : '+';
    at = walsift_put_time(at, seconds * MICROS_PER_SECOND);
    return keep_text(text, at - (seconds % 60 ? 0 : seconds % 3600 ? 3 : 6), out, context);
}

static walsift_status show_macaddr(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != 6 && input.size != 8)
        return FAIL_BINARY_FORMAT(context, "macaddr");
    char text[SHORT_TEXT_BYTES], *at = text;
    for (size_t i = 0; i < input.size; i++) {
        at = put_hex_byte(at, (uint8_t)input.data[i]);
        *at++ = ':';
    }
    return keep_text(text, at - 1, out, context);
}

static walsift_status show_bits(walsift_bytes input, datum *out, type_context *context)
{
    cursor c = cursor_over(input.data, input.size);
    uint32_t count = cursor_u32(&c);
    if (c.failed || ((uint64_t)count + 7) / 8 != cursor_left(&c))
        return FAIL_BINARY_FORMAT(context, "bit");
    char *text;
    TRY_ALLOC(context, text, count);
    for (size_t i = 0; i < count; i++)
        text[i] = (char)('0' + (c.at[i / 8] >> (7 - i % 8) & 1));
    out->bytes = (walsift_bytes){ text, count };
    return WALSIFT_OK;
}

/* The stream's lc_monetary is C, unless that would move the decimal point. */
static const char *money_sample(const walsift_database_facts *database, bool negative)
{
    const char *own = !database ? NULL : negative ? database->negative_money_sample : database->money_sample;
    const char *decimals = own ? strchr(own, '0') : NULL;
    if (own && strchr(own, '1') && (!decimals || strspn(decimals, "0") != 2))
        return own;
    return negative ? "-" C_MONEY_SAMPLE : C_MONEY_SAMPLE;
}

/* Puts the digits in the place of the sample's, from the right, and leaves out the places that remain. */
static walsift_status show_money(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != 8)
        return FAIL_BINARY_FORMAT(context, "money");
    int64_t amount = (int64_t)load_u64(input.data);
    const char *sample = money_sample(context->database, amount < 0);
    size_t size = strlen(sample), prefix = strcspn(sample, "1"), at = size;
    char *text;
    TRY_ALLOC(context, text, size);
    memcpy(text, sample, size);
    uint64_t rest = magnitude_of(amount);
    for (bool done = false; !done && at > prefix;) {
        if (!ascii_is_digit(sample[--at]))
            continue;
        text[at] = (char)('0' + rest % 10);
        rest /= 10;
        done = rest == 0 && sample[at] == '1';
    }
    memcpy(text + at - prefix, sample, prefix);
    out->bytes = bytes_between(text + at - prefix, text + size);
    return WALSIFT_OK;
}

static walsift_status show_lsn(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != 8)
        return FAIL_BINARY_FORMAT(context, "pg_lsn");
    char text[WALSIFT_LSN_TEXT_SIZE];
    walsift_lsn_format(load_u64(input.data), text);
    return keep_text(text, text + strlen(text), out, context);
}

static walsift_status show_xid(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != 4 && input.size != 8)
        return FAIL_BINARY_FORMAT(context, "xid");
    char text[SHORT_TEXT_BYTES];
    uint64_t value = input.size == 4 ? load_u32(input.data) : load_u64(input.data);
    return keep_text(text, put_digits(text, value, 1), out, context);
}

/* Writes `open` `first` , `second` `close`, with quotes around a part that holds a space. */
static walsift_status show_pair(char open, const walsift_bytes parts[2], char close, datum *out,
                                type_context *context)
{
    char *text;
    TRY_ALLOC(context, text, parts[0].size + parts[1].size + sizeof "[\"\",\"\"]");
    char *at = text;
    for (int i = 0; i < 2; i++) {
        walsift_bytes quote = bytes_of(memchr(parts[i].data, ' ', parts[i].size) ? "\"" : "");
        *at++ = (char)(i ? ',' : open);
        at = put_bytes(put_bytes(put_bytes(at, quote), parts[i]), quote);
    }
    *at++ = close;
    out->bytes = bytes_between(text, at);
    return WALSIFT_OK;
}

static walsift_status show_point(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != 16)
        return FAIL_BINARY_FORMAT(context, "point");
    walsift_bytes parts[2];
    for (size_t i = 0; i < 2; i++)
        TRY(convert(walsift_type_by_oid(OID_FLOAT8), (walsift_bytes){ input.data + 8 * i, 8 }, &parts[i],
                    context));
    return show_pair('(', parts, ')', out, context);
}

static walsift_bytes take_counted(cursor *c)
{
    uint32_t size = cursor_u32(c);
    const char *data = (const char *)cursor_take(c, size);
    return data ? (walsift_bytes){ data, size } : bytes_of("");
}

static walsift_status show_range(uint32_t subtype, walsift_bytes input, datum *out, type_context *context)
{
    cursor c = cursor_over(input.data, input.size);
    unsigned flags = cursor_u8(&c);
    walsift_bytes bounds[2] = { bytes_of(""), bytes_of("") };
    for (int i = 0; i < 2 && !c.failed; i++)
        if (!(flags & (RANGE_EMPTY | (i ? RANGE_NO_UPPER : RANGE_NO_LOWER))))
            TRY(convert(walsift_type_by_oid(subtype), take_counted(&c), &bounds[i], context));
    if (c.failed || cursor_left(&c))
        return FAIL_BINARY_FORMAT(context, "range");
    if (flags & RANGE_EMPTY)
        return show_verbatim(bytes_of("empty"), out, context);
    return show_pair(flags & RANGE_HOLDS_LOWER ? '[' : '(', bounds, flags & RANGE_HOLDS_UPPER ? ']' : ')',
                     out, context);
}

static walsift_status show_multirange(uint32_t subtype, walsift_bytes input, datum *out,
                                      type_context *context)
{
    cursor c = cursor_over(input.data, input.size);
    size_t count = cursor_u32(&c), size = sizeof "{}";
    if (c.failed || count > cursor_left(&c) / 4)
        return FAIL_BINARY_FORMAT(context, "multirange");
    datum *ranges;
    TRY_ALLOC(context, ranges, count);
    for (size_t i = 0; i < count; i++) {
        TRY(show_range(subtype, take_counted(&c), &ranges[i], context));
        size += ranges[i].bytes.size + 1;
    }
    char *text;
    TRY_ALLOC(context, text, size);
    char *at = text;
    *at++ = '{';
    for (size_t i = 0; i < count; i++)
        at = put_bytes(put_bytes(at, bytes_of(i ? "," : "")), ranges[i].bytes);
    *at++ = '}';
    out->bytes = bytes_between(text, at);
    return cursor_left(&c) ? FAIL_BINARY_FORMAT(context, "multirange") : WALSIFT_OK;
}

#define DEFINE_RANGES(prefix, subtype)                                                                       \
    static walsift_status show_##prefix##range(walsift_bytes input, datum *out, type_context *context)       \
    {                                                                                                        \
        return show_range(subtype, input, out, context);                                                     \
    }                                                                                                        \
    static walsift_status show_##prefix##multirange(walsift_bytes input, datum *out, type_context *context)  \
    {                                                                                                        \
        return show_multirange(subtype, input, out, context);                                                \
    }

DEFINE_RANGES(int4, OID_INT4)
DEFINE_RANGES(int8, OID_INT8)
DEFINE_RANGES(num, OID_NUMERIC)
DEFINE_RANGES(date, OID_DATE)
DEFINE_RANGES(ts, OID_TIMESTAMP)
DEFINE_RANGES(tstz, OID_TIMESTAMPTZ)

typedef struct {
    uint32_t oid, array_oid;
    const char *name;
    type_reader *show;
} shown_type;

static const shown_type shown_types[] = {
    /* These two are passed through unparsed, so they have no limit on nesting here. */
    { OID_JSONB, 3807, "jsonb", walsift_jsonb_unwrap },
    { OID_JSON, 199, "json", show_verbatim },
    { 142, 143, "xml", show_verbatim },
    { 1266, 1270, "timetz", show_timetz },
    { 829, 1040, "macaddr", show_macaddr },
    { 774, 775, "macaddr8", show_macaddr },
    { 1560, 1561, "bit", show_bits },
    { 1562, 1563, "varbit", show_bits },
    { 790, 791, "money", show_money },
    { 3220, 3221, "pg_lsn", show_lsn },
    { 28, 1011, "xid", show_xid },
    { 5069, 271, "xid8", show_xid },
    { 600, 1017, "point", show_point },
    { 3904, 3905, "int4range", show_int4range },
    { 3926, 3927, "int8range", show_int8range },
    { 3906, 3907, "numrange", show_numrange },
    { 3912, 3913, "daterange", show_daterange },
    { 3908, 3909, "tsrange", show_tsrange },
    { 3910, 3911, "tstzrange", show_tstzrange },
    { 4451, 6150, "int4multirange", show_int4multirange },
    { 4536, 6157, "int8multirange", show_int8multirange },
    { 4532, 6151, "nummultirange", show_nummultirange },
    { 4535, 6155, "datemultirange", show_datemultirange },
    { 4533, 6152, "tsmultirange", show_tsmultirange },
    { 4534, 6153, "tstzmultirange", show_tstzmultirange },
};

/* Sets `identity->in_array` where it names an array of the type found. */
static const shown_type *find_shown_type(type_identity *identity)
{
    const char *name = identity->name;
    for (size_t i = 0; i < COUNT_OF(shown_types); i++) {
        const shown_type *type = &shown_types[i];
        if (name ? strcmp(name, type->name) == 0 : identity->oid == type->oid)
            return type;
        if (name ? name[0] == '_' && strcmp(name + 1, type->name) == 0
                 : identity->oid == type->array_oid && !identity->in_array) {
            identity->in_array = true;
            return type;
        }
    }
    return NULL;
}

static walsift_status fail_unknown_type(const walsift_column *column, type_context *context)
{
    if (column->type_name)
        return FAIL_UNSUPPORTED(context, "binary values of type %s are not supported: stream in text mode",
                                column->type_name);
    return FAIL_UNSUPPORTED(context,
                            "binary values of the type with OID %lu are not supported: stream in text mode",
                            (unsigned long)column->type_oid);
}

walsift_status walsift_binary_to_text(const walsift_column *column, const walsift_catalog *catalog,
                                      walsift_bytes binary, walsift_bytes *out, type_context *context)
{
    const sql_type *type = walsift_type_of_column(column, catalog);
    const sql_type *scalar = type && type->element ? type->element : type;
    if (LIKELY(scalar && scalar->oid != OID_JSONB && scalar->oid != OID_JSON))
        return convert(type, binary, out, context);
    type_identity identity = walsift_type_identify(column, catalog);
    const shown_type *shown = find_shown_type(&identity);
    if (!shown)
        return fail_unknown_type(column, context);
    sql_type element = { .read_binary = shown->show, .print = walsift_bytes_print };
    sql_type elements = { .element = &element, .print = walsift_array_print };
    type_context with_facts = *context;
    with_facts.database = walsift_catalog_get_database(catalog);
    return convert(identity.in_array ? &elements : &element, binary, out, &with_facts);
}
