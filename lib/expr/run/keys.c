#include "expr/keys.h"

#include "expr/program.h"
#include "expr/select.h"
#include "types/bignum.h"
#include "types/inet.h"
#include "types/integer.h"
#include "types/numeric.h"
#include "types/string_types.h"

#include <math.h>

enum {
    RANK_SCALE = 4 /* The digits after the point that the rank of a numeric tells apart. */
};

typedef struct {
    arena *memory;
    bool out_of_memory;
    key_path path; /* Of the points that are being made. */
} extraction;

key_bound walsift_bound_pack(pack *p, const sql_type *type, key_bound bound)
{
    datum *value = &bound.value;
    if (bound_is_infinite(&bound))
        return bound;
    if (type_is_bytes(type)) {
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
    if (key.path.getter)
        key.path.field.data = pack_add(p, key.path.field.data, key.path.field.size);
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
    return keep(x, (row_key){ KEY_POINT, c->column, c->stored, c->set.type, .low = { *value, AT_VALUE },
                              .path = x->path });
}

static void add_part(row_key *whole, row_key *part)
{
    part->next = whole->parts;
    whole->parts = part;
}

/* Whether the type is static, and a bound can be packed. Reading money takes the catalog. */
static bool is_indexable(const sql_type *type)
{
    static const char by_value[] = { CATEGORY_BOOLEAN,
                                     CATEGORY_DATETIME,
                                     CATEGORY_NUMERIC,
                                     CATEGORY_TIMESPAN,
                                     CATEGORY_INTERNAL,
                                     CATEGORY_NETWORK,
                                     0 };
    return type->compare && type->oid != OID_MONEY && type->oid != OID_JSONB &&
           (type_is_bytes(type) || type->oid == OID_UUID || strchr(by_value, type->category));
}

static row_key *key_of_condition(extraction *x, const column_condition *c)
{
    const sql_type *type = c->set.type;
    if (c->accepts == ACCEPTS_UNEQUAL || !is_indexable(type))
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

static bool is_call_of(const bound_node *node, const char *name)
{
    return node->kind == NODE_CALL && node->count == 2 && strcmp(node->call->function->name, name) == 0;
}

static bool is_value(const bound_node *node)
{
    return node->kind == NODE_CONSTANT && !node->is_null;
}

/* An array column, perhaps under a cast that leaves its elements as they are; else NULL. */
static const bound_node *array_column(const bound_node *node)
{
    bool is_relabelled =
        node->kind == NODE_CALL && call_is(node->call, INTRINSIC_CAST_ELEMENTS) && !node->call->inner;
    const bound_node *column = is_relabelled ? node->operands[0] : node;
    return column->kind == NODE_COLUMN && column->column.stored->element && node->type.sql->element &&
                   is_indexable(node->type.sql->element)
               ? column
               : NULL;
}

/* For `constant = ANY (column)`, and for `@>`, `<@` and `&&` between a column and a constant. */
static row_key *key_of_elements(extraction *x, const bound_node *node)
{
    bool is_any = call_is(node->call, INTRINSIC_QUANTIFIED), overlaps = is_call_of(node, "&&");
    bool is_right = is_any || is_call_of(node, "<@") || (overlaps && is_value(node->operands[0]));
    const bound_node *column = array_column(node->operands[is_right]), *constant = node->operands[!is_right];
    if (!column || !is_value(constant) || node->call->collation || (!is_any && !constant->type.sql->element))
        return NULL;
    const sql_type *element = node->operands[is_right]->type.sql->element;
    if (is_any &&
        (node->call->detail || !call_is_plain_comparison(node->call->inner) ||
         node->call->inner->detail != ACCEPTS_EQUAL || constant->type.sql->compare != element->compare))
        return NULL;
    column_condition c = { column->column.index, ACCEPTS_EQUAL, column->column.stored, { .type = element } };
    x->path.in_array = true;
    row_key *whole = is_any ? point(x, &c, &constant->value)
                            : keep(x, (row_key){ .kind = overlaps ? KEY_ANY_OF : KEY_ALL_OF });
    for (uint32_t i = 0; whole && !is_any && i < constant->value.array->count; i++) {
        row_key *part =
            constant->value.array->nulls[i] ? NULL : point(x, &c, &constant->value.array->items[i]);
        if (part)
            add_part(whole, part);
    }
    x->path.in_array = false;
    return whole && (whole->parts || whole->kind != KEY_ALL_OF) ? whole : NULL;
}

/* For `column ->> 'field'` in the place of a column that equals constants. */
static row_key *key_of_field(extraction *x, const bound_node *node)
{
    bool is_right = node->count == 2 && is_value(node->operands[0]);
    const bound_node *getter = node->count ? node->operands[is_right] : node;
    if (node->count > 2 || !is_call_of(getter, "->>") || getter->operands[0]->kind != NODE_COLUMN ||
        !is_value(getter->operands[1]) || getter->call->types[1]->oid != OID_TEXT ||
        getter->type.sql->oid != OID_TEXT)
        return NULL;
    bound_node *operands[] = { node->operands[0], node->operands[node->count - 1] }, plain = *node;
    operands[is_right] = getter->operands[0];
    plain.operands = operands;
    column_condition c;
    if (!walsift_node_is_condition(&plain, &c) || c.accepts != ACCEPTS_EQUAL)
        return NULL;
    c.set.type = getter->type.sql;
    x->path = (key_path){ false, getter->call->function, getter->operands[1]->value.bytes };
    row_key *key = key_of_condition(x, &c);
    x->path = (key_path){ 0 };
    return key;
}

walsift_status walsift_key_get_field(const key_path *path, const sql_type *stored, datum *value,
                                     type_context *context)
{
    const sql_type *types[] = { stored, walsift_type_by_oid(OID_TEXT) };
    function_call call = { .function = path->getter, .types = types, .result_type = types[1], .count = 2 };
    datum arguments[] = { *value, { .bytes = path->field } };
    bool is_null;
    TRY(make_call(&call, arguments, (const uint8_t[]){ 0, 0 }, value, &is_null, context));
    return is_null ? WALSIFT_END : WALSIFT_OK;
}

static row_key *key_of_site(extraction *x, const subquery_site *site)
{
    for (uint32_t i = 0; i < site->width; i++) {
        if (site->operands[i].column == NO_COLUMN)
            return NULL;
    }
    const subquery_site *kept = site->width ? walsift_arena_copy(x->memory, site, site_size(site)) : NULL;
    x->out_of_memory |= site->width && !kept;
    return kept ? keep(x, (row_key){ KEY_IN_SET, .site = kept }) : NULL;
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
        if (node_site(node))
            return key_of_site(x, node_site(node));
        if (is_call_of(node, "@>") || is_call_of(node, "<@") || is_call_of(node, "&&") ||
            (node->kind == NODE_CALL && call_is(node->call, INTRINSIC_QUANTIFIED)))
            return key_of_elements(x, node);
        return walsift_node_is_condition(node, &condition) ? key_of_condition(x, &condition)
                                                           : key_of_field(x, node);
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
