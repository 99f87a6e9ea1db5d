/* The text of binary tsvector and tsquery values. */
#include "base/cursor.h"
#include "types/opaque_types.h"
#include "types/text_builder.h"

enum {
    POSITION_BITS = 14, /* The weight is above them. */
    ITEM_WORD = 1,
    ITEM_OPERATOR = 2,
    SMALLEST_ITEM_BYTES = 2
};

enum {
    QUERY_NOT = 1,
    QUERY_AND,
    QUERY_OR,
    QUERY_PHRASE
};

static void add_word(text_builder *t, cursor *c)
{
    walsift_text_add_quoted(t, bytes_of(cursor_string(c)), '\'', "'\\", 0);
}

walsift_status walsift_tsvector_show(walsift_bytes input, datum *out, type_context *context)
{
    static const char *const weights[] = { "", "C", "B", "A" };
    cursor c = cursor_over(input.data, input.size);
    text_builder t = { .context = context };
    for (uint32_t i = 0, count = cursor_u32(&c); i < count && !c.failed; i++) {
        text_add(&t, i ? " " : "");
        add_word(&t, &c);
        for (uint32_t k = 0, places = cursor_u16(&c); k < places && !c.failed; k++) {
            unsigned place = cursor_u16(&c);
            text_add(&t, k ? "," : ":");
            walsift_text_add_number(&t, place % (1U << POSITION_BITS));
            text_add(&t, weights[place >> POSITION_BITS]);
        }
    }
    return c.failed || cursor_left(&c) ? FAIL_BINARY_FORMAT(context, "tsvector")
                                       : text_finish(&t, &out->bytes);
}

/*
 * A query comes as each operator, then its right operand and then its left one. So its text is written from
 * the end, with each piece reversed, and the whole is turned round at last.
 */
typedef struct {
    uint8_t kind;
    bool parenthesized, in_right;
    uint16_t distance;
} open_operator;

static void reverse_from(text_builder *t, size_t start)
{
    for (size_t end = t->size; start + 1 < end; start++, end--) {
        char first = t->data[start];
        t->data[start] = t->data[end - 1];
        t->data[end - 1] = first;
    }
}

static void add_operand(text_builder *t, cursor *c)
{
    size_t start = t->size;
    unsigned weights = cursor_u8(c), is_prefix = cursor_u8(c);
    add_word(t, c);
    text_add(t, is_prefix ? ":*" : weights ? ":" : "");
    for (int i = 0; i < 4; i++)
        if (weights & 8U >> i)
            text_add_char(t, (char)('A' + i));
    reverse_from(t, start);
}

static void add_infix(text_builder *t, const open_operator *op)
{
    size_t start = t->size;
    text_add(t, op->kind == QUERY_AND  ? " & "
                : op->kind == QUERY_OR ? " | "
                : op->distance == 1    ? " <-> "
                                       : " <");
    if (op->kind == QUERY_PHRASE && op->distance != 1) {
        walsift_text_add_number(t, op->distance);
        text_add(t, "> ");
    }
    reverse_from(t, start);
}

static open_operator take_operator(cursor *c, const open_operator *outer)
{
    static const int binding[] = { [QUERY_OR] = 1, [QUERY_AND] = 2, [QUERY_PHRASE] = 3, [QUERY_NOT] = 4 };
    open_operator op = { .kind = cursor_u8(c) };
    if (op.kind < QUERY_NOT || op.kind > QUERY_PHRASE) {
        c->failed = true;
        return op;
    }
    op.distance = op.kind == QUERY_PHRASE ? cursor_u16(c) : 0;
    op.in_right = op.kind != QUERY_NOT;
    op.parenthesized = outer && (binding[op.kind] < binding[outer->kind] ||
                                 (op.kind == QUERY_PHRASE && outer->kind == QUERY_PHRASE && outer->in_right));
    return op;
}

walsift_status walsift_tsquery_show(walsift_bytes input, datum *out, type_context *context)
{
    cursor c = cursor_over(input.data, input.size);
    text_builder t = { .context = context };
    size_t count = cursor_u32(&c), depth = 0;
    c.failed |= count > cursor_left(&c) / SMALLEST_ITEM_BYTES;
    open_operator *open;
    TRY_ALLOC(context, open, c.failed ? 0 : count);
    for (size_t i = 0; i < count && !c.failed; i++) {
        unsigned kind = cursor_u8(&c);
        c.failed |= (i && !depth) || (kind != ITEM_OPERATOR && kind != ITEM_WORD);
        if (kind == ITEM_OPERATOR) {
            open[depth] = take_operator(&c, depth ? &open[depth - 1] : NULL);
            text_add(&t, open[depth++].parenthesized ? ") " : "");
            continue;
        }
        add_operand(&t, &c);
        for (; depth && !open[depth - 1].in_right; depth--) {
            text_add(&t, open[depth - 1].kind == QUERY_NOT ? "!" : "");
            text_add(&t, open[depth - 1].parenthesized ? " (" : "");
        }
        if (depth) {
            add_infix(&t, &open[depth - 1]);
            open[depth - 1].in_right = false;
        }
    }
    reverse_from(&t, 0);
    return c.failed || depth || cursor_left(&c) ? FAIL_BINARY_FORMAT(context, "tsquery")
                                                : text_finish(&t, &out->bytes);
}
