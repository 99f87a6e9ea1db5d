#include "expr/keys.h"

#include "expr/program.h"
#include "types/bignum.h"
#include "types/inet.h"
#include "types/integer.h"
#include "types/numeric.h"

#include <math.h>

enum {
    RANK_SCALE = 4 /* The digits after the point that the rank of a numeric tells apart. */
};

typedef struct {
    arena *memory;
    bool out_of_memory;
} extraction;

static bool is_bytes(const sql_type *type)
{
    return type->category == CATEGORY_STRING || type->category == CATEGORY_ENUM || type->oid == OID_BYTEA;
}

key_bound walsift_bound_pack(pack *p, const sql_type *type, key_bound bound)
{
    datum *value = &bound.value;
    if (bound_is_infinite(&bound))
        return bound;
    if (is_bytes(type)) {
        value->bytes.data = pack_add(p, value->bytes.data, value->bytes.size);
    } else if (type->category == CATEGORY_NETWORK) {
        value->inet = pack_add(p, value->inet, sizeof *value->inet);
    } else if (type->oid == OID_NUMERIC && value->numeric.form == NUMERIC_LONG) {
        bignum digits = *value->numeric.digits;
        digits.limbs = pack_add(p, digits.limbs, digits.count * sizeof *digits.limbs);
        value->numeric.digits = pack_add(p, &digits, sizeof digits);
    }
    return bound;
}

/* The value in units of the last digit that counts, rounded down, and held within a short numeric. */
static int64_t rank_numeric(const sql_type *type, const datum *value)
{
    const numeric *n = &value->numeric;
    int64_t limit = walsift_powers_of_ten[NUMERIC_SHORT_DIGITS] - 1;
    int64_t small = walsift_powers_of_ten[NUMERIC_SHORT_DIGITS - RANK_SCALE];
    if (n->form == NUMERIC_SHORT && n->scale <= RANK_SCALE && n->coefficient > -small &&
        n->coefficient < small)
        return n->coefficient * walsift_powers_of_ten[RANK_SCALE - n->scale];
    if (n->form == NUMERIC_SHORT && n->scale > RANK_SCALE && n->scale <= NUMERIC_SHORT_DIGITS) {
        int64_t unit = walsift_powers_of_ten[n->scale - RANK_SCALE];
        return n->coefficient / unit - (n->coefficient % unit < 0);
    }
    int64_t low = -limit;
    for (int64_t high = limit; low < high;) {
        int64_t middle = high - (high - low) / 2;
        if (type->compare(&(datum){ .numeric = short_numeric(middle, RANK_SCALE) }, value) <= 0)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static int64_t rank_real(const datum *value)
{
    if (isnan(value->real))
        return INT64_MAX;
    return value->integer < 0 ? -(value->integer & INT64_MAX) : value->integer;
}

static int64_t rank_text(walsift_bytes text)
{
    uint64_t first = 0;
    for (size_t i = 0; i < sizeof first; i++)
        first = first << 8 | (i < text.size ? (uint8_t)text.data[i] : 0U);
    return (int64_t)(first >> 1);
}

int64_t walsift_bound_rank(const sql_type *type, const key_bound *bound)
{
    if (bound_is_infinite(bound))
        return bound->edge == BEFORE_ALL ? INT64_MIN : INT64_MAX;
    if (type->compare == walsift_integer_compare)
        return bound->value.integer;
    if (type->oid == OID_NUMERIC)
        return rank_numeric(type, &bound->value);
    if (type->oid == OID_FLOAT4 || type->oid == OID_FLOAT8)
        return rank_real(&bound->value);
    return type->oid == OID_TEXT || type->oid == OID_VARCHAR ? rank_text(bound->value.bytes) : 0;
}

const void *walsift_program_operands(const walsift_program *program)
{
    uint32_t target = program->entry;
    while (target < MAX_QUICK_TESTS && program->tests[target].kind < QUICK_TEXT)
        target = program->tests[target].on_true;
    if (target < MAX_QUICK_TESTS)
        return program->tests[target].text.data;
    return target == EXIT_TO_STEPS ? program->steps : NULL;
}

static row_key *pack_key(pack *p, row_key key)
{
    row_key *packed = pack_add(p, NULL, sizeof key);
    if (key.type) {
        key.low = walsift_bound_pack(p, key.type, key.low);
        key.high = key.kind == KEY_POINT ? key.low : walsift_bound_pack(p, key.type, key.high);
    }
    if (packed)
        *packed = key;
    return packed;
}

/* A copy that outlives the tree. */
static row_key *keep(extraction *x, row_key key)
{
    pack p = { 0 };
    pack_key(&p, key);
    p = (pack){ arena_alloc(x->memory, p.size), 0 };
    x->out_of_memory |= !p.block;
    return p.block ? pack_key(&p, key) : NULL;
}

static row_key *point(extraction *x, const column_condition *c, const datum *value)
{
    return keep(x, (row_key){ KEY_POINT, c->column, c->stored, c->set.type, .low = { *value, AT_VALUE } });
}

static void add_part(row_key *whole, row_key *part)
{
    part->next = whole->parts;
    whole->parts = part;
}

static row_key *key_of_condition(extraction *x, const column_condition *c)
{
    const sql_type *type = c->set.type;
    if (c->accepts == ACCEPTS_UNEQUAL || type->element || type->oid == OID_JSONB)
        return NULL;
    if (c->accepts != ACCEPTS_EQUAL) {
        row_key range = {
            KEY_RANGE, c->column, c->stored, type, .low.edge = BEFORE_ALL, .high.edge = AFTER_ALL
        };
        bool inclusive = c->accepts & ACCEPTS_EQUAL;
        if (c->accepts & ACCEPTS_GREATER)
            range.low = (key_bound){ c->set.values[0], inclusive ? AT_VALUE : JUST_AFTER };
        else
            range.high = (key_bound){ c->set.values[0], inclusive ? AT_VALUE : JUST_BEFORE };
        return keep(x, range);
    }
    row_key *any = keep(x, (row_key){ .kind = KEY_ANY_OF });
    for (uint32_t i = 0; any && i < c->set.count; i++) {
        row_key *part = point(x, c, &c->set.values[i]);
        if (!part)
            return NULL;
        add_part(any, part);
    }
    return any;
}

static row_key *key_of_boolean(extraction *x, const bound_node *column, bool wanted)
{
    column_condition c = {
        column->column.index, ACCEPTS_EQUAL, column->column.stored, { .type = column->type.sql }
    };
    return point(x, &c, &(datum){ .integer = wanted });
}

/* Narrows a range that is among the parts already, if there is one on the same column. */
static bool intersect(row_key *all, const row_key *range)
{
    for (row_key *part = all->parts; part && range->kind == KEY_RANGE; part = part->next) {
        if (part->kind != KEY_RANGE || part->column != range->column || part->type != range->type)
            continue;
        if (compare_bounds(range->type->compare, &range->low, &part->low) > 0)
            part->low = range->low;
        if (compare_bounds(range->type->compare, &range->high, &part->high) < 0)
            part->high = range->high;
        return true;
    }
    return false;
}

// NOLINTBEGIN(misc-no-recursion): the parser bounds the nesting.

static row_key *key_of(extraction *x, const bound_node *node);

static row_key *key_of_connective(extraction *x, const bound_node *node)
{
    bool all = node->kind == NODE_AND;
    row_key *whole = keep(x, (row_key){ .kind = all ? KEY_ALL_OF : KEY_ANY_OF });
    /* Backwards, so that the parts end up as they were written. */
    for (uint32_t i = node->count; whole && i > 0; i--) {
        row_key *part = key_of(x, node->operands[i - 1]);
        if (!part && !all)
            return NULL;
        if (part && !(all && intersect(whole, part)))
            add_part(whole, part);
    }
    return whole && whole->parts && whole->parts->next ? whole : whole ? whole->parts : NULL;
}

static row_key *key_of(extraction *x, const bound_node *node)
{
    column_condition condition;
    switch (node->kind) {
    case NODE_AND:
    case NODE_OR:
        return key_of_connective(x, node);
    case NODE_CONSTANT:
        return node->is_null || !node->value.integer ? keep(x, (row_key){ .kind = KEY_ANY_OF }) : NULL;
    case NODE_COLUMN:
        return key_of_boolean(x, node, true);
    case NODE_NOT:
        return node->operands[0]->kind == NODE_COLUMN ? key_of_boolean(x, node->operands[0], false) : NULL;
    case NODE_IS_TRUTH:
        return node->truth == WALSIFT_TRUTH_TRUE ? key_of(x, node->operands[0]) : NULL;
    default:
        return walsift_node_is_condition(node, &condition) ? key_of_condition(x, &condition) : NULL;
    }
}

// NOLINTEND(misc-no-recursion)

walsift_status walsift_keys_extract(const walsift_expr *expr, const walsift_relation *relation,
                                    const walsift_program_options *options, arena *memory, row_key **out,
                                    walsift_error *error)
{
    binding b;
    extraction x = { .memory = memory };
    walsift_status status = walsift_binding_open(&b, expr, relation, options, error);
    *out = status == WALSIFT_OK ? key_of(&x, b.root) : NULL;
    walsift_binding_close(&b);
    return x.out_of_memory ? FAIL_NOMEM(error) : status;
}
