/* Arrays as text, such as [0:1]={a,"b c"}, and in binary. */
#include "base/cursor.h"
#include "types/array.h"
#include "types/integer.h"
#include "types/scan.h"

enum {
    ITEMS_BETWEEN_COUNTS = 256,
    BOUNDS_TEXT_BYTES = ARRAY_MAX_DIMENSIONS * sizeof "[-2147483648:-2147483648]"
};

typedef struct {
    scanner text;
    array_builder builder; /* Its items first hold their text. */
    char delimiter;
    uint32_t count;
    uint32_t depth; /* Of the items; 0 until the first. */
    int32_t lengths[ARRAY_MAX_DIMENSIONS];
    type_context *context;
    const char *counted; /* The work of the text before this has been counted. */
} array_parser;

static walsift_status fail_malformed(type_context *context, const char *why)
{
    return FAIL_VALUE(context, "22P02", "malformed array literal: %s", why);
}

static walsift_status fail_too_deep(type_context *context)
{
    return FAIL_VALUE(context, "54000", "number of array dimensions exceeds the maximum allowed (%d)",
                      ARRAY_MAX_DIMENSIONS);
}

static walsift_status parse_bound(scanner *s, int64_t *out, type_context *context)
{
    bool negative = scan_minus(s);
    walsift_bytes digits = scan_while(s, ascii_is_digit);
    *out = negative ? -digits_value(digits) : digits_value(digits);
    if (!digits.size)
        return fail_malformed(context, "a bound is missing");
    return fits_int32(*out) ? WALSIFT_OK
                            : FAIL_VALUE(context, "54000", "array bound is out of integer range");
}

static walsift_status parse_dimensions(scanner *s, array *out, type_context *context)
{
    for (scan_spaces(s); scan_take(s, '['); scan_spaces(s)) {
        if (out->dimension_count == ARRAY_MAX_DIMENSIONS)
            return fail_too_deep(context);
        int64_t lower = 1, upper;
        TRY(parse_bound(s, &upper, context));
        if (scan_take(s, ':')) {
            lower = upper;
            TRY(parse_bound(s, &upper, context));
        }
        if (!scan_take(s, ']'))
            return fail_malformed(context, "\"]\" is missing");
        if (upper < lower)
            return FAIL_VALUE(context, "2202E", "upper bound cannot be less than lower bound");
        if (upper == INT32_MAX || upper - lower >= INT32_MAX)
            return FAIL_VALUE(context, "54000", "array upper bound is too large");
        out->lower_bounds[out->dimension_count] = (int32_t)lower;
        out->lengths[out->dimension_count++] = (int32_t)(upper - lower + 1);
    }
    if (out->dimension_count && !scan_take(s, '='))
        return fail_malformed(context, "\"=\" is missing after the dimensions");
    scan_spaces(s);
    return scan_peek(s) == '{' ? WALSIFT_OK : fail_malformed(context, "it must start with \"{\"");
}

static walsift_status unescape(walsift_bytes *item, type_context *context)
{
    char *text;
    TRY_ALLOC(context, text, item->size);
    char *at = text;
    for (size_t i = 0; i < item->size; i++) {
        i += item->data[i] == '\\';
        *at++ = item->data[i];
    }
    *item = bytes_between(text, at);
    return WALSIFT_OK;
}

static char delimiter_of(const sql_type *element)
{
    return (char)(element->delimiter ? element->delimiter : ',');
}

static bool is_structure(char c, char delimiter)
{
    return c == '"' || c == '{' || c == '}' || c == delimiter;
}

/* Counts now and then, so that a short array pays nothing. */
static void count_work_in_list(const type_context *context, size_t index)
{
    if (UNLIKELY(index % ITEMS_BETWEEN_COUNTS == ITEMS_BETWEEN_COUNTS - 1))
        count_work(context, (size_t)ITEMS_BETWEEN_COUNTS * STEP_WORK);
}

static walsift_status parse_item(array_parser *p)
{
    scanner *s = &p->text;
    bool quoted = scan_take(s, '"'), escaped = false;
    const char *start = s->at, *end = start;
    while (!scan_done(s) && (quoted ? *s->at != '"' : !is_structure(*s->at, p->delimiter))) {
        char c = *s->at++;
        if (c == '\\' && !scan_done(s)) {
            escaped = true;
            s->at++;
        }
        if (quoted || !ascii_is_space(c))
            end = s->at;
    }
    if (scan_done(s))
        return fail_malformed(p->context, "unexpected end of input");
    if (quoted ? !scan_take(s, '"') : start == end)
        return fail_malformed(p->context, "an element is missing");
    walsift_bytes *item = &p->builder.items[p->count].bytes;
    *item = bytes_between(start, end);
    count_work_in_scan(p->context, &p->counted, s->at);
    p->builder.nulls[p->count++] = !quoted && bytes_spell(*item, "null");
    return escaped ? unescape(item, p->context) : WALSIFT_OK;
}

/* Items, and empty lists, must all stand at one depth. */
static walsift_status note_depth(array_parser *p, uint32_t depth)
{
    if (p->depth && p->depth != depth)
        return fail_malformed(p->context, "sub-arrays must have matching dimensions");
    p->depth = depth;
    return WALSIFT_OK;
}

/* Starts after the opening brace. The recursion ends at ARRAY_MAX_DIMENSIONS. */
static walsift_status parse_list(array_parser *p, uint32_t depth)
{
    scanner *s = &p->text;
    if (depth > ARRAY_MAX_DIMENSIONS)
        return fail_too_deep(p->context);
    int32_t length = 0;
    scan_spaces(s);
    for (bool more = scan_peek(s) != '}'; more; more = scan_take(s, p->delimiter), length++) {
        scan_spaces(s);
        if (scan_take(s, '{')) {
            TRY(parse_list(p, depth + 1));
        } else {
            TRY(note_depth(p, depth));
            TRY(parse_item(p));
        }
        scan_spaces(s);
    }
    if (!scan_take(s, '}') || (!length && depth > 1 && !server_at_least(p->context, 17)))
        return fail_malformed(p->context, "unexpected character or end of input");
    if (p->lengths[depth - 1] >= 0 && p->lengths[depth - 1] != length)
        return fail_malformed(p->context, "sub-arrays must have matching dimensions");
    p->lengths[depth - 1] = length;
    return length ? WALSIFT_OK : note_depth(p, depth);
}

static walsift_status check_dimensions(const array_parser *p, const array *declared)
{
    array *a = p->builder.array;
    if (declared->dimension_count && (declared->dimension_count != p->depth ||
                                      memcmp(declared->lengths, p->lengths, p->depth * sizeof(int32_t)) != 0))
        return fail_malformed(p->context, "the dimensions do not match the contents");
    a->count = p->count;
    a->dimension_count = p->count ? p->depth : 0;
    for (uint32_t d = 0; d < p->depth; d++) {
        a->lengths[d] = p->lengths[d];
        a->lower_bounds[d] = declared->dimension_count ? declared->lower_bounds[d] : 1;
    }
    return WALSIFT_OK;
}

walsift_status walsift_array_read_text(const sql_type *element, walsift_bytes input, datum *out,
                                       type_context *context)
{
    array_parser p = { .text = scan_over(input),
                       .delimiter = delimiter_of(element),
                       .lengths = { -1, -1, -1, -1, -1, -1 },
                       .context = context,
                       .counted = input.data };
    array declared = { 0 };
    TRY(parse_dimensions(&p.text, &declared, context));
    size_t most_items = 1;
    for (size_t i = 0; i < input.size; i++)
        most_items += input.data[i] == p.delimiter;
    TRY(walsift_array_builder_open(element, most_items, &p.builder, context));
    p.text.at++;
    TRY(parse_list(&p, 1));
    scan_spaces(&p.text);
    if (!scan_done(&p.text))
        return fail_malformed(context, "junk after the closing brace");
    TRY(check_dimensions(&p, &declared));
    for (size_t i = 0; i < p.count; i++) {
        count_work_in_list(context, i);
        if (!p.builder.nulls[i])
            TRY(type_read_text(element, p.builder.items[i].bytes, &p.builder.items[i], context));
    }
    out->array = p.builder.array;
    return WALSIFT_OK;
}

/* False unless the dimensions are sound, and the bytes left can hold that many items. */
static bool receive_shape(cursor *c, array *out)
{
    out->dimension_count = cursor_u32(c);
    uint32_t has_nulls = cursor_u32(c);
    cursor_u32(c); /* The element's OID, which for a domain is not that of the type we read. */
    if (out->dimension_count > ARRAY_MAX_DIMENSIONS || has_nulls > 1)
        return false;
    uint64_t count = out->dimension_count > 0;
    for (uint32_t d = 0; d < out->dimension_count; d++) {
        out->lengths[d] = (int32_t)cursor_u32(c);
        out->lower_bounds[d] = (int32_t)cursor_u32(c);
        count *= (uint32_t)out->lengths[d];
        if (out->lengths[d] < 0 || count > INT32_MAX)
            return false;
    }
    out->count = (uint32_t)count;
    out->dimension_count = count ? out->dimension_count : 0;
    return !c->failed && count <= cursor_left(c) / 4;
}

walsift_status walsift_array_read_binary(const sql_type *element, walsift_bytes input, datum *out,
                                         type_context *context)
{
    cursor c = cursor_over(input.data, input.size);
    array shape = { .element = element };
    if (!receive_shape(&c, &shape))
        return FAIL_BINARY_FORMAT(context, "array");
    TRY(walsift_array_check_bounds(&shape, context));
    array_builder builder;
    TRY(walsift_array_builder_open(element, shape.count, &builder, context));
    shape.items = builder.items;
    shape.nulls = builder.nulls;
    *builder.array = shape;
    for (size_t i = 0; i < shape.count && !c.failed; i++) {
        uint32_t size = cursor_u32(&c);
        builder.nulls[i] = size == UINT32_MAX;
        builder.items[i] = (datum){ 0 };
        count_work_in_list(context, i);
        const char *bytes = builder.nulls[i] ? NULL : (const char *)cursor_take(&c, size);
        if (bytes)
            TRY(type_read_binary(element, (walsift_bytes){ bytes, size }, &builder.items[i], context));
    }
    out->array = builder.array;
    return c.failed || cursor_left(&c) ? FAIL_BINARY_FORMAT(context, "array") : WALSIFT_OK;
}

static char *put_item(char *at, walsift_bytes text, char delimiter)
{
    bool quoted = !text.size || bytes_spell(text, "null");
    for (size_t i = 0; i < text.size && !quoted; i++)
        quoted =
            is_structure(text.data[i], delimiter) || text.data[i] == '\\' || ascii_is_space(text.data[i]);
    if (!quoted)
        return put_bytes(at, text);
    *at++ = '"';
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"' || text.data[i] == '\\')
            *at++ = '\\';
        *at++ = text.data[i];
    }
    *at++ = '"';
    return at;
}

static bool starts_at_one(const array *a)
{
    for (uint32_t d = 0; d < a->dimension_count; d++)
        if (a->lower_bounds[d] != 1)
            return false;
    return true;
}

static char *put_bounds(char *at, const array *a)
{
    for (uint32_t d = 0; d < a->dimension_count; d++) {
        *at++ = '[';
        at = put_integer(at, a->lower_bounds[d]);
        *at++ = ':';
        at = put_integer(at, (int64_t)a->lower_bounds[d] + a->lengths[d] - 1);
        *at++ = ']';
    }
    return at;
}

walsift_status walsift_array_print_bounds(const array *a, walsift_bytes *out, type_context *context)
{
    char *text;
    TRY_ALLOC(context, text, BOUNDS_TEXT_BYTES);
    *out = bytes_between(text, put_bounds(text, a));
    return WALSIFT_OK;
}

/* One brace for each dimension whose lists start at item `index`. */
static char *put_braces(char *at, const array *a, uint32_t index, char brace)
{
    uint32_t span = 1;
    for (uint32_t d = a->dimension_count; d-- > 0;) {
        span *= (uint32_t)a->lengths[d];
        if (index % span)
            break;
        *at++ = brace;
    }
    return at;
}

walsift_status walsift_array_print(const datum *value, walsift_bytes *out, type_context *context)
{
    const array *a = value->array;
    *out = bytes_of("{}");
    if (!a->count)
        return WALSIFT_OK;
    walsift_bytes *parts;
    TRY_ALLOC(context, parts, a->count);
    size_t room = BOUNDS_TEXT_BYTES;
    for (uint32_t i = 0; i < a->count; i++) {
        parts[i] = bytes_of("NULL");
        if (!a->nulls[i])
            TRY(a->element->print(&a->items[i], &parts[i], context));
        count_work(context, parts[i].size + STEP_WORK);
        room += 2 * (parts[i].size + a->dimension_count) + sizeof "\"\"";
    }
    char *text;
    TRY_ALLOC(context, text, room);
    char delimiter = delimiter_of(a->element);
    char *at = starts_at_one(a) ? text : put_bytes(put_bounds(text, a), bytes_of("="));
    for (uint32_t i = 0; i < a->count; i++) {
        if (i)
            *at++ = delimiter;
        count_work(context, parts[i].size + STEP_WORK);
        at = put_braces(at, a, i, '{');
        at = a->nulls[i] ? put_bytes(at, parts[i]) : put_item(at, parts[i], delimiter);
        at = put_braces(at, a, i + 1, '}');
    }
    *out = bytes_between(text, at);
    return WALSIFT_OK;
}
