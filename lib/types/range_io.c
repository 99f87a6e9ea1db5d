/* Ranges and multiranges as text, such as {[1,5),[7,)}, and in binary. */
#include "base/cursor.h"
#include "types/datetime.h"
#include "types/integer.h"
#include "types/numeric.h"
#include "types/range.h"
#include "types/text_builder.h"

enum {
    RANGE_EMPTY = 1,
    RANGE_HOLDS_LOWER = 2,
    RANGE_HOLDS_UPPER = 4,
    RANGE_NO_LOWER = 8,
    RANGE_NO_UPPER = 16
};

/* A range whose bounds are found, but not yet read. A bound that is left out has NULL `data`. */
typedef struct {
    walsift_bytes bounds[2];
    unsigned flags;
} written_range;

static walsift_status fail_malformed(type_context *context)
{
    return FAIL_VALUE(context, "22P02", "malformed range literal");
}

static walsift_status take_range(scanner *s, written_range *out, type_context *context)
{
    *out = (written_range){ .flags = RANGE_EMPTY };
    scan_spaces(s);
    if (!scan_take(s, '[') && !scan_take(s, '('))
        return bytes_spell(scan_while(s, ascii_is_letter), "empty") ? WALSIFT_OK : fail_malformed(context);
    out->flags = s->at[-1] == '[' ? RANGE_HOLDS_LOWER : 0;
    TRY(walsift_scan_part(s, ",)]", &out->bounds[0], context));
    if (!scan_take(s, ','))
        return fail_malformed(context);
    TRY(walsift_scan_part(s, ",)]", &out->bounds[1], context));
    out->flags |= scan_peek(s) == ']' ? RANGE_HOLDS_UPPER : 0;
    return scan_take(s, ']') || scan_take(s, ')') ? WALSIFT_OK : fail_malformed(context);
}

static walsift_status split_binary(walsift_bytes input, written_range *out, type_context *context)
{
    cursor c = cursor_over(input.data, input.size);
    *out = (written_range){ .flags = cursor_u8(&c) };
    for (int i = 0; i < 2; i++)
        if (!(out->flags & (RANGE_EMPTY | (i ? RANGE_NO_UPPER : RANGE_NO_LOWER))))
            out->bounds[i] = take_counted(&c);
    return c.failed || cursor_left(&c) ? FAIL_BINARY_FORMAT(context, "range") : WALSIFT_OK;
}

/* Adds the range to `spans`, unless it is empty. */
static walsift_status read_span(const sql_type *range, const written_range *written, bool binary,
                                range_span *spans, size_t *count, type_context *context)
{
    if (written->flags & RANGE_EMPTY)
        return WALSIFT_OK;
    range_span *span = &spans[*count];
    for (int i = 0; i < 2; i++) {
        range_bound *bound = i ? &span->upper : &span->lower;
        *bound = (range_bound){ .inclusive = written->flags & (i ? RANGE_HOLDS_UPPER : RANGE_HOLDS_LOWER),
                                .infinite = !written->bounds[i].data };
        if (!bound->infinite)
            TRY(walsift_type_read(range->subtype, written->bounds[i], binary, &bound->value, context));
    }
    bool empty;
    TRY(walsift_span_settle(range, span, &empty, context));
    *count += !empty;
    return WALSIFT_OK;
}

static walsift_status read_range(const sql_type *type, walsift_bytes input, bool binary, datum *out,
                                 type_context *context)
{
    written_range written;
    scanner s = scan_over(input);
    TRY(binary ? split_binary(input, &written, context) : take_range(&s, &written, context));
    scan_spaces(&s);
    if (!binary && !scan_done(&s))
        return fail_malformed(context);
    range_span *span;
    TRY_ALLOC(context, span, 1);
    out->range = (range_set){ span, 0 };
    return read_span(type, &written, binary, span, &out->range.count, context);
}

static walsift_status read_spans(const sql_type *range, walsift_bytes input, range_span **spans,
                                 size_t *count, type_context *context)
{
    size_t most = 0;
    for (size_t i = 0; i < input.size; i++)
        most += input.data[i] == '[' || input.data[i] == '(';
    TRY_ALLOC(context, *spans, most);
    scanner s = scan_over(bytes_trim(input));
    if (!scan_take(&s, '{'))
        return fail_malformed(context);
    scan_spaces(&s);
    for (bool more = scan_peek(&s) != '}'; more; more = scan_take(&s, ',')) {
        written_range written;
        TRY(take_range(&s, &written, context));
        TRY(read_span(range, &written, false, *spans, count, context));
        scan_spaces(&s);
    }
    return scan_take(&s, '}') && scan_done(&s) ? WALSIFT_OK : fail_malformed(context);
}

static walsift_status receive_spans(const sql_type *range, walsift_bytes input, range_span **spans,
                                    size_t *count, type_context *context)
{
    cursor c = cursor_over(input.data, input.size);
    size_t most = cursor_u32(&c);
    if (c.failed || most > cursor_left(&c) / 5)
        return FAIL_BINARY_FORMAT(context, "multirange");
    TRY_ALLOC(context, *spans, most);
    for (size_t i = 0; i < most; i++) {
        written_range written;
        count_work(context, STEP_WORK);
        TRY(split_binary(take_counted(&c), &written, context));
        TRY(read_span(range, &written, true, *spans, count, context));
    }
    return cursor_left(&c) ? FAIL_BINARY_FORMAT(context, "multirange") : WALSIFT_OK;
}

static walsift_status read_multirange(const sql_type *type, walsift_bytes input, bool binary, datum *out,
                                      type_context *context)
{
    range_span *spans;
    size_t count = 0;
    TRY((binary ? receive_spans : read_spans)(type->range, input, &spans, &count, context));
    out->range = (range_set){ spans, count };
    return type->compare ? walsift_range_of_spans(spans, count, out, context) : WALSIFT_OK;
}

static walsift_status add_spans(text_builder *t, const range_set *set)
{
    for (size_t i = 0; i < 2 * set->count; i++) {
        const range_span *span = &set->spans[i / 2];
        const range_bound *bound = i % 2 ? &span->upper : &span->lower;
        text_add(t, i ? "," : "");
        text_add(t, !bound->is_lower ? "" : bound->inclusive ? "[" : "(");
        if (!bound->infinite) {
            walsift_bytes text;
            TRY(span->subtype->print(&bound->value, &text, t->context));
            walsift_text_add_part(t, text, "()[],");
        }
        text_add(t, bound->is_lower ? "" : bound->inclusive ? "]" : ")");
    }
    return WALSIFT_OK;
}

static walsift_status print_range(const datum *value, walsift_bytes *out, type_context *context)
{
    text_builder t = { .context = context };
    text_add(&t, value->range.count ? "" : "empty");
    TRY(add_spans(&t, &value->range));
    return text_finish(&t, out);
}

static walsift_status print_multirange(const datum *value, walsift_bytes *out, type_context *context)
{
    text_builder t = { .context = context };
    text_add(&t, "{");
    TRY(add_spans(&t, &value->range));
    text_add(&t, "}");
    return text_finish(&t, out);
}

#define RANGE_OF(bounds)                                                                                     \
    .category = CATEGORY_RANGE, .subtype = (bounds), .read_parts = read_range, .print = print_range
#define MULTIRANGE_OF(bounds, single)                                                                        \
    .category = CATEGORY_RANGE, .subtype = (bounds), .range = (single), .read_parts = read_multirange,       \
    .print = print_multirange

sql_type walsift_type_make_range(const sql_type *subtype, bool ordered)
{
    return (sql_type){ RANGE_OF(subtype), .compare = ordered ? walsift_range_compare : NULL };
}

sql_type walsift_type_make_multirange(const sql_type *range)
{
    return (sql_type){ MULTIRANGE_OF(range->subtype, range), .compare = range->compare };
}

#define NAMED(type_oid, text)                                                                                \
    .oid = (type_oid), .name = (text), .display_name = (text), .compare = walsift_range_compare
#define DEFINE_RANGES(prefix, bounds, range_oid, multirange_oid)                                             \
    const sql_type walsift_type_##prefix##range = { NAMED(range_oid, #prefix "range"),                       \
                                                    RANGE_OF(&walsift_type_##bounds) };                      \
    const sql_type walsift_type_##prefix##multirange = { NAMED(multirange_oid, #prefix "multirange"),        \
                                                         MULTIRANGE_OF(&walsift_type_##bounds,               \
                                                                       &walsift_type_##prefix##range) };
RANGE_TYPES(DEFINE_RANGES)
