#include "expr/path_query.h"

#include "expr/regex.h"
#include "expr/tree.h"
#include "types/float_types.h"
#include "types/json_types.h"
#include "types/numeric.h"

#include <math.h>

enum {
    /* Each step calls the next, so this bounds the stack. */
    MAX_OPEN_STEPS = 150
};

typedef struct {
    walsift_bytes root, current, variables;
    int64_t last_index; /* Of the innermost array that is being subscripted. */
    bool is_lax;
    bool overlooks_shape; /* A step that does not fit its item gives nothing, and no error. */
    bool is_quiet;        /* Errors are being suppressed: by the caller, or by a predicate. */
    bool is_fatal;        /* The failure is one that nothing suppresses. */
    uint32_t open_steps;
    type_context *context;
} path_run;

static walsift_status run(path_run *r, const path_node *node, walsift_bytes item, path_results *out);

static bool is_satisfied(const path_results *out)
{
    return out->needs_one && out->count;
}

static walsift_status add_item(path_run *r, walsift_bytes item, path_results *out)
{
    if (out->count == out->capacity) {
        walsift_bytes *items;
        out->capacity = out->capacity ? 4 * out->capacity : 1;
        TRY_ALLOC(r->context, items, out->capacity);
        out->items = out->count ? memcpy(items, out->items, out->count * sizeof *items) : items;
    }
    out->items[out->count++] = item;
    return WALSIFT_OK;
}

/* Hands a result of `node` to the step after it, or else to `out`. */
static walsift_status give(path_run *r, const path_node *node, walsift_bytes item, path_results *out)
{
    count_work(r->context, item.size + STEP_WORK);
    if (node->next)
        return run(r, node->next, item, out);
    if (!out->opens_arrays || json_kind_of(item) != JSON_ARRAY)
        return add_item(r, item, out);
    for (json_walk walk = json_walk_over(item); walsift_json_next(&walk);)
        TRY(add_item(r, walk.value, out));
    return WALSIFT_OK;
}

static walsift_status give_number(path_run *r, const path_node *node, numeric number, path_results *out)
{
    walsift_bytes text;
    TRY(walsift_type_numeric.print(&(datum){ .numeric = number }, &text, r->context));
    return give(r, node, text, out);
}

static walsift_status read_number(path_run *r, walsift_bytes item, numeric *out)
{
    datum value;
    TRY(walsift_type_numeric.read_text(item, &value, r->context));
    *out = value.numeric;
    return WALSIFT_OK;
}

static walsift_status fail_shape(path_run *r, const char *sqlstate, const char *wanted)
{
    return r->overlooks_shape ? WALSIFT_OK
                              : FAIL_VALUE(r->context, sqlstate, "a jsonpath step needs %s", wanted);
}

static walsift_status collect(path_run *r, const path_node *node, walsift_bytes item, bool opens_arrays,
                              path_results *out)
{
    *out = (path_results){ .opens_arrays = opens_arrays && r->is_lax };
    return run(r, node, item, out);
}

static bool is_one_number(const path_results *found)
{
    return found->count == 1 && json_kind_of(found->items[0]) == JSON_NUMBER;
}

static bool is_suppressible(const path_run *r, walsift_status status)
{
    return status == WALSIFT_ERR_VALUE && !r->is_fatal;
}

static walsift_status test_pair(path_run *r, const path_node *node, walsift_bytes a, walsift_bytes b,
                                uint32_t *truth)
{
    json_kind kind = json_kind_of(a), other = json_kind_of(b);
    count_work(r->context, a.size + STEP_WORK);
    *truth = WALSIFT_TRUTH_NULL;
    if (node->kind == PATH_COMPARISON) {
        if (kind == other && kind < JSON_ARRAY)
            *truth = order_accepted(walsift_jsonb_compare(&(datum){ .bytes = a }, &(datum){ .bytes = b }),
                                    node->detail);
        else if (kind == JSON_NULL || other == JSON_NULL)
            *truth = node->detail == ACCEPTS_UNEQUAL;
    } else if (kind == JSON_STRING && node->kind == PATH_LIKE_REGEX) {
        bool found;
        TRY(walsift_json_unescape(json_inside(a), &a, r->context));
        walsift_arena_reset(&r->context->workspace->scratch);
        TRY(walsift_regex_search(node->regex, a, &found, r->context));
        *truth = found;
    } else if (kind == JSON_STRING && other == JSON_STRING) {
        /* Each character has one spelling in jsonb. */
        *truth = a.size >= b.size && memcmp(a.data, b.data, b.size - 1) == 0;
    }
    return WALSIFT_OK;
}

/* In lax mode any true pair decides, and in strict mode any that is unknown. */
NOINLINE static walsift_status test_pairs(path_run *r, const path_node *node, walsift_bytes item,
                                          uint32_t *truth)
{
    path_results left, right = { .items = &item, .count = 1 };
    TRY(collect(r, node->left, item, true, &left));
    if (node->right)
        TRY(collect(r, node->right, item, node->kind == PATH_COMPARISON, &right));
    uint32_t decisive = r->is_lax ? WALSIFT_TRUTH_TRUE : WALSIFT_TRUTH_NULL;
    *truth = WALSIFT_TRUTH_FALSE;
    for (size_t i = 0; i < left.count && *truth != decisive; i++) {
        for (size_t k = 0; k < right.count && *truth != decisive; k++) {
            uint32_t one;
            TRY(test_pair(r, node, left.items[i], right.items[k], &one));
            *truth = one == WALSIFT_TRUTH_FALSE ? *truth : one;
        }
    }
    return WALSIFT_OK;
}

NOINLINE static walsift_status test_existence(path_run *r, const path_node *node, walsift_bytes item,
                                              uint32_t *truth)
{
    path_results found = { .needs_one = r->is_lax };
    TRY(run(r, node->left, item, &found));
    *truth = found.count > 0;
    return WALSIFT_OK;
}

static walsift_status fail_too_long(path_run *r)
{
    return FAIL_UNSUPPORTED(r->context, "a jsonpath that chains more than %d steps is not supported",
                            MAX_OPEN_STEPS);
}

/* Gives a WALSIFT_TRUTH_* value. An error in an operand makes it unknown. */
static walsift_status test(path_run *r, const path_node *node, walsift_bytes item, uint32_t *truth)
{
    if (node->kind >= PATH_EXISTS) {
        bool was_quiet = r->is_quiet;
        r->is_quiet = true;
        walsift_status status =
            (node->kind == PATH_EXISTS ? test_existence : test_pairs)(r, node, item, truth);
        r->is_quiet = was_quiet;
        if (status != WALSIFT_OK)
            *truth = WALSIFT_TRUTH_NULL;
        return is_suppressible(r, status) ? WALSIFT_OK : status;
    }
    if (++r->open_steps > MAX_OPEN_STEPS)
        return fail_too_long(r);
    TRY(test(r, node->left, item, truth));
    uint32_t left = *truth, decisive = node->kind == PATH_OR;
    if (node->kind == PATH_IS_UNKNOWN) {
        *truth = left == WALSIFT_TRUTH_NULL;
    } else if (node->kind == PATH_NOT) {
        *truth = left == WALSIFT_TRUTH_NULL ? left : !left;
    } else if (left != decisive) {
        TRY(test(r, node->right, item, truth));
        *truth = *truth == !decisive ? left : *truth;
    }
    r->open_steps--;
    return WALSIFT_OK;
}

NOINLINE static walsift_status run_test(path_run *r, const path_node *node, walsift_bytes item,
                                        path_results *out)
{
    static const char *const truths[] = { "false", "true", "null" };
    uint32_t truth;
    if (node->kind != PATH_FILTER) {
        TRY(test(r, node, item, &truth));
        return give(r, node, bytes_of(truths[truth]), out);
    }
    walsift_bytes outer = r->current;
    r->current = item;
    TRY(test(r, node->left, item, &truth));
    r->current = outer;
    return truth == WALSIFT_TRUTH_TRUE ? give(r, node, item, out) : WALSIFT_OK;
}

NOINLINE static walsift_status run_arithmetic(path_run *r, const path_node *node, walsift_bytes item,
                                              path_results *out)
{
    static const char symbols[] = "+-*/%";
    static numeric_operator *const operators[] = { walsift_numeric_add, walsift_numeric_subtract,
                                                   walsift_numeric_multiply, walsift_numeric_divide,
                                                   walsift_numeric_modulo };
    path_results left, right;
    TRY(collect(r, node->left, item, true, &left));
    TRY(collect(r, node->right, item, true, &right));
    if (!is_one_number(&left) || !is_one_number(&right))
        return FAIL_VALUE(r->context, "22038",
                          "an operand of a jsonpath operator is not a single numeric value");
    numeric a, b;
    TRY(read_number(r, left.items[0], &a));
    TRY(read_number(r, right.items[0], &b));
    TRY(operators[strchr(symbols, (int)node->detail) - symbols](&a, &b, &a, r->context));
    return give_number(r, node, a, out);
}

NOINLINE static walsift_status run_sign(path_run *r, const path_node *node, walsift_bytes item,
                                        path_results *out)
{
    path_results found;
    TRY(collect(r, node->left, item, true, &found));
    for (size_t i = 0; i < found.count && !is_satisfied(out); i++) {
        if (json_kind_of(found.items[i]) != JSON_NUMBER) {
            if (out->needs_one && !node->next)
                continue;
            return FAIL_VALUE(r->context, "2203B",
                              "operand of unary jsonpath operator is not a numeric value");
        }
        numeric number;
        TRY(read_number(r, found.items[i], &number));
        if (node->detail == '-')
            TRY(walsift_numeric_negate(&number, &number, r->context));
        TRY(give_number(r, node, number, out));
    }
    return WALSIFT_OK;
}

static walsift_status find_index(path_run *r, const path_node *node, walsift_bytes item, int64_t *out)
{
    path_results found;
    TRY(collect(r, node, item, false, &found));
    scanner s = scan_over(is_one_number(&found) ? found.items[0] : bytes_of(""));
    int64_t sign = scan_minus(&s) ? -1 : 1;
    walsift_bytes digits = scan_while(&s, ascii_is_digit);
    *out = sign * digits_value(digits);
    return digits.size && *out >= INT32_MIN && *out <= INT32_MAX
               ? WALSIFT_OK
               : FAIL_VALUE(r->context, "22033", "jsonpath array subscript is not a single integer");
}

/* In lax mode, anything else stands for an array of itself. */
static json_walk walk_items(walsift_bytes item)
{
    return json_kind_of(item) == JSON_ARRAY ? json_walk_over(item) : (json_walk){ .text = scan_over(item) };
}

static walsift_status give_items(path_run *r, const path_node *node, json_walk walk, int64_t from, int64_t to,
                                 path_results *out)
{
    for (int64_t i = 0; i <= to && !is_satisfied(out) && walsift_json_next(&walk); i++)
        if (i >= from)
            TRY(give(r, node, walk.value, out));
    return WALSIFT_OK;
}

NOINLINE static walsift_status run_subscripts(path_run *r, const path_node *node, walsift_bytes item,
                                              path_results *out)
{
    int64_t last = json_kind_of(item) == JSON_ARRAY ? (int64_t)walsift_json_count(item) - 1 : 0;
    for (const path_node *subscript = node->left; subscript && !is_satisfied(out);
         subscript = subscript->next) {
        int64_t from, to;
        r->last_index = last;
        count_work(r->context, item.size);
        TRY(find_index(r, subscript->left, item, &from));
        to = from;
        if (subscript->right)
            TRY(find_index(r, subscript->right, item, &to));
        if (from < 0 || from > to || to > last)
            TRY(fail_shape(r, "22033", "subscripts within the bounds"));
        TRY(give_items(r, node, walk_items(item), from, to, out));
    }
    return WALSIFT_OK;
}

/* Goes through the text once, so a container comes before its parts, and depth needs no recursion. */
NOINLINE static walsift_status run_descendants(path_run *r, const path_node *node, walsift_bytes item,
                                               path_results *out)
{
    bool only_leaves = node->detail == PATH_LAST_LEVEL && node->deepest == PATH_LAST_LEVEL;
    uint32_t level = 0;
    r->overlooks_shape = true;
    for (scanner s = scan_over(item); !scan_done(&s) && !is_satisfied(out);) {
        if (strchr("]}, ", *s.at)) {
            level -= *s.at == ']' || *s.at == '}';
            s.at++;
            continue;
        }
        bool is_container = json_kind_of(scan_rest(&s)) >= JSON_ARRAY,
             enters = is_container && level < node->deepest;
        bool wanted = only_leaves ? level && !is_container : level >= node->detail;
        scanner after = s;
        walsift_bytes value = wanted || !enters ? walsift_json_take_value(&after) : (walsift_bytes){ 0 };
        count_work(r->context, STEP_WORK);
        walsift_status status = wanted && !scan_take(&after, ':') ? give(r, node, value, out) : WALSIFT_OK;
        /* The server forgets a suppressed error on the container that the step starts from. */
        if (level || !is_container || !r->is_quiet || !is_suppressible(r, status))
            TRY(status);
        scan_take(&after, ':');
        s.at = enters ? s.at + 1 : after.at;
        level += enters;
    }
    return WALSIFT_OK;
}

NOINLINE static walsift_status run_number_method(path_run *r, const path_node *node, walsift_bytes item,
                                                 path_results *out)
{
    json_kind kind = json_kind_of(item);
    bool fits = kind == JSON_NUMBER || (kind == JSON_STRING && node->kind == PATH_DOUBLE);
    datum value;
    if (fits && node->kind == PATH_DOUBLE) {
        walsift_bytes text;
        TRY(walsift_json_as_text(item, &text, r->context));
        walsift_status status = walsift_type_float8.read_text(text, &value, r->context);
        TRY(status == WALSIFT_ERR_VALUE ? WALSIFT_OK : status);
        fits = status == WALSIFT_OK && isfinite(value.real);
    }
    if (!fits)
        return FAIL_VALUE(r->context, "22036",
                          "a jsonpath item method can only be applied to a numeric value");
    numeric number;
    TRY(kind == JSON_STRING ? walsift_float_to_numeric(value.real, OID_FLOAT8, &number, r->context)
                            : read_number(r, item, &number));
    if (node->kind == PATH_FLOOR || node->kind == PATH_CEILING)
        TRY(walsift_numeric_round(&number, 0, node->kind == PATH_FLOOR ? ROUND_DOWN : ROUND_UP, &number,
                                  r->context));
    else if (node->kind == PATH_ABS && walsift_numeric_sign(&number) < 0)
        TRY(walsift_numeric_negate(&number, &number, r->context));
    return give_number(r, node, number, out);
}

NOINLINE static walsift_status run_lookup(path_run *r, const path_node *node, walsift_bytes object,
                                          path_results *out)
{
    walsift_bytes found;
    TRY(walsift_json_member(object, true, node->text, &found, r->context));
    if (found.data)
        return give(r, node, found, out);
    r->is_fatal = node->kind == PATH_VARIABLE;
    return r->is_fatal ? FAIL_VALUE(r->context, "42704", "could not find a jsonpath variable")
                       : fail_shape(r, "2203A", "an object with its key");
}

static walsift_status run_step(path_run *r, const path_node *node, walsift_bytes item, path_results *out)
{
    static const char *const type_names[] = { "\"null\"",    "\"string\"", "\"number\"",
                                              "\"boolean\"", "\"array\"",  "\"object\"" };
    json_kind kind = json_kind_of(item);
    if (kind != JSON_ARRAY && !r->is_lax &&
        (node->kind == PATH_EVERY_ITEM || node->kind == PATH_ITEMS || node->kind == PATH_SIZE))
        return fail_shape(r, "22039", "an array");
    switch (node->kind) {
    case PATH_ROOT:
    case PATH_CURRENT:
    case PATH_LITERAL:
        return give(r, node,
                    node->kind == PATH_ROOT      ? r->root
                    : node->kind == PATH_CURRENT ? r->current
                                                 : node->text,
                    out);
    case PATH_LAST:
        return give_number(r, node, short_numeric(r->last_index, 0), out);
    case PATH_VARIABLE:
    case PATH_MEMBER:
        return run_lookup(r, node, node->kind == PATH_MEMBER ? item : r->variables, out);
    case PATH_SIGN:
        return run_sign(r, node, item, out);
    case PATH_ARITHMETIC:
        return run_arithmetic(r, node, item, out);
    case PATH_EVERY_MEMBER:
        return kind == JSON_OBJECT ? give_items(r, node, json_walk_over(item), 0, INT64_MAX, out)
                                   : fail_shape(r, "2203C", "an object");
    case PATH_EVERY_ITEM:
        return give_items(r, node, walk_items(item), 0, INT64_MAX, out);
    case PATH_ITEMS:
        return run_subscripts(r, node, item, out);
    case PATH_DESCENDANTS:
        return run_descendants(r, node, item, out);
    case PATH_TYPE:
        return give(r, node, bytes_of(type_names[kind]), out);
    case PATH_SIZE:
        return give_number(r, node,
                           short_numeric(kind == JSON_ARRAY ? (int64_t)walsift_json_count(item) : 1, 0), out);
    case PATH_DOUBLE:
    case PATH_ABS:
    case PATH_FLOOR:
    case PATH_CEILING:
        return run_number_method(r, node, item, out);
    default:
        return run_test(r, node, item, out);
    }
}

/* In lax mode, a step that takes no array is run on each of an array's items. */
static walsift_status run(path_run *r, const path_node *node, walsift_bytes item, path_results *out)
{
    bool takes_no_array = node->kind == PATH_MEMBER || node->kind == PATH_EVERY_MEMBER ||
                          node->kind == PATH_FILTER ||
                          (node->kind >= PATH_DOUBLE && node->kind <= PATH_CEILING);
    int64_t last_index = r->last_index;
    bool overlooks_shape = r->overlooks_shape;
    walsift_status status = ++r->open_steps > MAX_OPEN_STEPS ? fail_too_long(r) : WALSIFT_OK;
    if (r->is_lax && takes_no_array && json_kind_of(item) == JSON_ARRAY) {
        for (json_walk walk = json_walk_over(item);
             status == WALSIFT_OK && !is_satisfied(out) && walsift_json_next(&walk);)
            status = run_step(r, node, walk.value, out);
    } else if (status == WALSIFT_OK) {
        status = run_step(r, node, item, out);
    }
    r->open_steps--;
    r->last_index = last_index;
    r->overlooks_shape = overlooks_shape;
    return status;
}

walsift_status walsift_path_query(const jsonpath *path, walsift_bytes document, walsift_bytes variables,
                                  bool silent, path_results *results, bool *failed, type_context *context)
{
    /* A failure that is suppressed must leave the caller's error alone. */
    walsift_error failure;
    type_context own = *context;
    own.error = &failure;
    path_run r = { .root = document,
                   .current = document,
                   .variables = variables,
                   .is_lax = !path->is_strict,
                   .overlooks_shape = !path->is_strict,
                   .is_quiet = silent,
                   .context = &own };
    /* In strict mode, an error after the first item counts too. */
    results->needs_one &= r.is_lax;
    walsift_status status = run(&r, path->first, document, results);
    *failed = silent && is_suppressible(&r, status);
    return status == WALSIFT_OK || *failed ? WALSIFT_OK : repeat_failure(context->error, &failure);
}
