/* Order, containment and editing of jsonb. Equal strings are equal bytes here, as each has one spelling. */
#include "types/array.h"
#include "types/json_types.h"

enum {
    MOST_SCANS = 16
};

static char digit_at(walsift_bytes number, size_t index)
{
    return (char)(index < number.size && number.data[index] != '.' ? number.data[index] : '0');
}

static int compare_numbers(walsift_bytes a, walsift_bytes b)
{
    scanner x = scan_over(a), y = scan_over(b);
    int sign = scan_take(&x, '-') ? -1 : 1;
    if (scan_take(&y, '-') != (sign < 0))
        return sign;
    size_t x_whole = scan_while(&x, ascii_is_digit).size, y_whole = scan_while(&y, ascii_is_digit).size;
    int order = THREE_WAY(x_whole, y_whole);
    for (size_t i = 0; !order && (i < a.size || i < b.size); i++)
        order = digit_at(a, i) - digit_at(b, i);
    return sign * order;
}

/* For two values that are not containers of one kind. */
static int compare_simply(walsift_bytes a, walsift_bytes b)
{
    json_kind kind = json_kind_of(a);
    if (kind != json_kind_of(b))
        return THREE_WAY(kind, json_kind_of(b));
    if (kind == JSON_STRING)
        return walsift_jsonb_compare_strings(json_inside(a), json_inside(b));
    return kind == JSON_NUMBER ? compare_numbers(a, b) : bytes_compare(a, b);
}

/* Moves to the next key or value of a container. False at its closing bracket. */
static bool reach_part(scanner *s)
{
    if (scan_take(s, ',') || scan_take(s, ':'))
        scan_take(s, ' ');
    return *s->at != ']' && *s->at != '}';
}

/* Takes the rest of a container, and counts its keys and values. */
static size_t take_remaining_parts(scanner *s)
{
    size_t count = 0;
    while (walsift_json_take_value(s).size > 0)
        count++;
    s->at++;
    return count;
}

/*
 * The longer container is the greater, but the parts are compared first, so that every byte is passed once.
 * After the first difference, each container around it may still overrule that by its length.
 */
static int compare_documents(scanner x, scanner y)
{
    size_t depth = 0;
    int order = 0;
    do {
        if (depth && (order || !reach_part(&x) || !reach_part(&y))) {
            size_t x_count = take_remaining_parts(&x), y_count = take_remaining_parts(&y);
            order = x_count != y_count ? THREE_WAY(x_count, y_count) : order;
            depth--;
        } else if (*x.at != *y.at || json_kind_of(scan_rest(&x)) < JSON_ARRAY) {
            order = compare_simply(walsift_json_take_value(&x), walsift_json_take_value(&y));
        } else {
            x.at++;
            y.at++;
            depth++;
        }
    } while (depth);
    return order;
}

static int compare_scalars(const datum *a, const datum *b)
{
    return compare_simply(a->bytes, b->bytes);
}

static walsift_status sort_scalars(walsift_bytes items, datum **out, size_t *count, type_context *context)
{
    TRY_ALLOC(context, *out, walsift_json_count(items));
    for (json_walk walk = json_walk_over(items); walsift_json_next(&walk);)
        if (json_kind_of(walk.value) < JSON_ARRAY)
            (*out)[(*count)++].bytes = walk.value;
    walsift_sort_values(*out, *count, compare_scalars, context);
    return WALSIFT_OK;
}

/* The question whether one container contains another of its kind, while that of two parts is open. */
typedef struct containment {
    struct containment *around, *inside; /* The latter is kept for the next question at that depth. */
    walsift_bytes outer;
    json_walk offered, wanted;
    datum *sorted; /* The scalars of an outer array, once a few were sought, to avoid quadratic time. */
    size_t sorted_count, scans;
} containment;

typedef enum {
    HOLDS_NOT,
    HOLDS,
    JUST_ASKED
} containment_answer;

/* Moves to the next wanted part that needs a search. If there is none, `*answer` is that of the whole. */
static walsift_status next_wanted(containment *c, containment_answer *answer, type_context *context)
{
    *answer = HOLDS;
    while (*answer == HOLDS && walsift_json_next(&c->wanted)) {
        bool scalar_item = !c->wanted.in_object && json_kind_of(c->wanted.value) < JSON_ARRAY;
        if (scalar_item && c->scans++ == MOST_SCANS)
            TRY(sort_scalars(c->outer, &c->sorted, &c->sorted_count, context));
        count_work(context, c->wanted.value.size + (size_t)MOST_SCANS * STEP_WORK);
        if (!scalar_item || !c->sorted)
            *answer = JUST_ASKED;
        else if (!search_sorted(c->sorted, c->sorted_count, &(datum){ .bytes = c->wanted.value },
                                compare_scalars))
            *answer = HOLDS_NOT;
    }
    /* Keys are in the same order in both objects, so there the search goes on from the last match. */
    if (!c->wanted.in_object)
        c->offered = json_walk_over(c->outer);
    return WALSIFT_OK;
}

/* Takes the answer about the last pair of parts. Gives JUST_ASKED if there is another pair to ask about. */
static walsift_status advance(containment *c, containment_answer *answer, type_context *context)
{
    if (*answer == HOLDS_NOT && c->wanted.in_object)
        return WALSIFT_OK;
    if (*answer != HOLDS_NOT) {
        TRY(next_wanted(c, answer, context));
        if (*answer != JUST_ASKED)
            return WALSIFT_OK;
    }
    *answer = HOLDS_NOT;
    while (*answer == HOLDS_NOT && walsift_json_next(&c->offered)) {
        count_work(context, c->offered.value.size + STEP_WORK);
        if (!c->wanted.in_object ||
            (c->offered.key.size == c->wanted.key.size && bytes_compare(c->offered.key, c->wanted.key) == 0))
            *answer = JUST_ASKED;
    }
    return WALSIFT_OK;
}

static bool are_like_containers(walsift_bytes a, walsift_bytes b)
{
    return a.data[0] == b.data[0] && json_kind_of(a) >= JSON_ARRAY;
}

/* An outer array may also be asked about a lone scalar. */
static walsift_status contains(walsift_bytes outer, walsift_bytes inner, bool *out, type_context *context)
{
    containment first = { .outer = outer, .offered = json_walk_over(outer) };
    first.wanted =
        json_kind_of(inner) >= JSON_ARRAY ? json_walk_over(inner) : (json_walk){ .text = scan_over(inner) };
    containment_answer answer = JUST_ASKED;
    for (containment *c = &first; c;) {
        TRY(advance(c, &answer, context));
        if (answer != JUST_ASKED) {
            c = c->around;
        } else if (!are_like_containers(c->offered.value, c->wanted.value)) {
            answer = compare_simply(c->offered.value, c->wanted.value) == 0 ? HOLDS : HOLDS_NOT;
        } else {
            containment *deeper = c->inside ? c->inside->inside : NULL;
            if (!c->inside)
                TRY_ALLOC(context, c->inside, 1);
            *c->inside = (containment){ .around = c,
                                        .inside = deeper,
                                        .outer = c->offered.value,
                                        .offered = json_walk_over(c->offered.value),
                                        .wanted = json_walk_over(c->wanted.value) };
            c = c->inside;
        }
    }
    *out = answer == HOLDS;
    return WALSIFT_OK;
}

static bool is_empty_array(walsift_bytes value)
{
    return value.size == 2 && json_kind_of(value) == JSON_ARRAY;
}

int walsift_jsonb_compare(const datum *a, const datum *b)
{
    /* The server stores a lone scalar as an array of one, which puts it after the empty array. */
    if (is_empty_array(a->bytes) || is_empty_array(b->bytes))
        return is_empty_array(b->bytes) - is_empty_array(a->bytes);
    return compare_documents(scan_over(a->bytes), scan_over(b->bytes));
}

walsift_status walsift_jsonb_contains(walsift_bytes outer, walsift_bytes inner, bool *out,
                                      type_context *context)
{
    if (are_like_containers(outer, inner) ||
        (json_kind_of(outer) == JSON_ARRAY && json_kind_of(inner) < JSON_ARRAY))
        return contains(outer, inner, out, context);
    *out = compare_simply(outer, inner) == 0;
    return WALSIFT_OK;
}

/* A member's key or a string item, decoded. Other items have NULL `data` for a name. */
static walsift_status name_of(const json_walk *walk, walsift_bytes *out, type_context *context)
{
    *out = (walsift_bytes){ 0 };
    if (!walk->in_object && json_kind_of(walk->value) != JSON_STRING)
        return WALSIFT_OK;
    return walsift_json_unescape(walk->in_object ? walk->key : json_inside(walk->value), out, context);
}

bool walsift_jsonb_has(walsift_bytes document, walsift_bytes name)
{
    json_walk walk = json_kind_of(document) >= JSON_ARRAY ? json_walk_over(document)
                                                          : (json_walk){ .text = scan_over(document) };
    while (walsift_json_next(&walk)) {
        if ((walk.in_object || json_kind_of(walk.value) == JSON_STRING) &&
            walsift_jsonb_string_is(walk.in_object ? walk.key : json_inside(walk.value), name))
            return true;
    }
    return false;
}

/* Adds to the container whose bracket is at `start`. */
static char *put_entries(const char *start, char *at, walsift_bytes entries)
{
    return put_bytes(at > start + 1 && entries.size ? put_bytes(at, bytes_of(", ")) : at, entries);
}

walsift_status walsift_jsonb_concatenate(walsift_bytes a, walsift_bytes b, walsift_bytes *out,
                                         type_context *context)
{
    bool objects = json_kind_of(a) == JSON_OBJECT && json_kind_of(b) == JSON_OBJECT;
    char *text;
    TRY_ALLOC(context, text, a.size + b.size + sizeof "[, ]");
    text[0] = objects ? '{' : '[';
    char *at = put_entries(text, text + 1, objects || json_kind_of(a) == JSON_ARRAY ? json_inside(a) : a);
    at = put_entries(text, at, objects || json_kind_of(b) == JSON_ARRAY ? json_inside(b) : b);
    *at++ = objects ? '}' : ']';
    datum joined;
    TRY(walsift_type_jsonb.read_text(bytes_between(text, at), &joined, context));
    *out = joined.bytes;
    return WALSIFT_OK;
}

/* Drops the entries that `names` holds, or without `names` the one that starts at `item`. */
static walsift_status remove_entries(walsift_bytes document, const array *names, const char *item,
                                     walsift_bytes *out, type_context *context)
{
    if (json_kind_of(document) < JSON_ARRAY)
        return FAIL_VALUE(context, "22023", "cannot delete from scalar");
    char *text;
    TRY_ALLOC(context, text, document.size);
    char *at = text;
    *at++ = document.data[0];
    for (json_walk walk = json_walk_over(document); walsift_json_next(&walk);) {
        count_work(context, walk.value.size + (size_t)(names ? names->count + 1 : 1) * STEP_WORK);
        datum name = { .bytes = { 0 } };
        if (names)
            TRY(name_of(&walk, &name.bytes, context));
        const char *start = walk.in_object ? walk.key.data - 1 : walk.value.data;
        if (start != item && (!name.bytes.data || walsift_array_find(names, &name, 0) < 0))
            at = put_entries(text, at, bytes_between(start, walk.text.at));
    }
    *at++ = document.data[document.size - 1];
    *out = bytes_between(text, at);
    return WALSIFT_OK;
}

walsift_status walsift_jsonb_remove_names(walsift_bytes document, const array *names, walsift_bytes *out,
                                          type_context *context)
{
    if (names->dimension_count > 1)
        return FAIL_VALUE(context, "2202E", "wrong number of array subscripts");
    return remove_entries(document, names, NULL, out, context);
}

walsift_status walsift_jsonb_remove_item(walsift_bytes document, int64_t index, walsift_bytes *out,
                                         type_context *context)
{
    if (json_kind_of(document) == JSON_OBJECT)
        return FAIL_VALUE(context, "22023", "cannot delete from object using integer index");
    return remove_entries(document, NULL, walsift_json_item(document, index).data, out, context);
}
