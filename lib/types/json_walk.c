/* Finding the parts of a document that is known to be well formed. */
#include "types/json_types.h"

static const char *after_string(const char *at)
{
    for (at++; *at != '"'; at++)
        at += *at == '\\';
    return at + 1;
}

static const char *after_container(const char *at)
{
    size_t depth = 0;
    do {
        depth += *at == '{' || *at == '[';
        depth -= *at == '}' || *at == ']';
        at = *at == '"' ? after_string(at) : at + 1;
    } while (depth);
    return at;
}

static bool is_filler(char c)
{
    return (uint8_t)c <= ' ' || c == ',' || c == ':';
}

static inline walsift_bytes take_value(scanner *s)
{
    scan_while(s, is_filler);
    const char *start = s->at;
    char first = scan_peek(s);
    if (first == '"')
        s->at = after_string(start);
    else if (first == '{' || first == '[')
        s->at = after_container(start);
    else
        while (!scan_done(s) && !is_filler(*s->at) && *s->at != ']' && *s->at != '}')
            s->at++;
    return bytes_between(start, s->at);
}

walsift_bytes walsift_json_take_value(scanner *s)
{
    return take_value(s);
}

bool walsift_json_next(json_walk *walk)
{
    walk->value = take_value(&walk->text);
    if (walk->in_object && walk->value.size) {
        walk->key = json_inside(walk->value);
        walk->value = take_value(&walk->text);
    }
    return walk->value.size > 0;
}

size_t walsift_json_count(walsift_bytes container)
{
    size_t count = 0;
    for (json_walk walk = json_walk_over(container); walsift_json_next(&walk);)
        count++;
    return count;
}

walsift_status walsift_json_member(walsift_bytes document, bool is_jsonb, walsift_bytes key,
                                   walsift_bytes *out, type_context *context)
{
    *out = (walsift_bytes){ 0 };
    if (json_kind_of(document) != JSON_OBJECT)
        return WALSIFT_OK;
    const char *counted = document.data;
    for (json_walk walk = json_walk_over(document); !(is_jsonb && out->data) && walsift_json_next(&walk);) {
        count_work_in_scan(context, &counted, walk.text.at);
        if (walk.key.size < key.size)
            continue;
        TRY(walsift_json_unescape(walk.key, &walk.key, context));
        if (walk.key.size == key.size && bytes_compare(walk.key, key) == 0)
            *out = walk.value;
    }
    return WALSIFT_OK;
}

walsift_bytes walsift_json_item(walsift_bytes document, int64_t index)
{
    if (json_kind_of(document) != JSON_ARRAY)
        return (walsift_bytes){ 0 };
    if (index < 0)
        index += (int64_t)walsift_json_count(document);
    for (json_walk walk = json_walk_over(document); index >= 0 && walsift_json_next(&walk); index--)
        if (index == 0)
            return walk.value;
    return (walsift_bytes){ 0 };
}

/* A step into an array is an integer, which may follow spaces. */
static walsift_bytes item_by_text(walsift_bytes document, walsift_bytes step)
{
    scanner s = scan_over(step);
    scan_spaces(&s);
    bool negative = scan_minus(&s);
    walsift_bytes digits = scan_while(&s, ascii_is_digit);
    if (!digits.size || !scan_done(&s))
        return (walsift_bytes){ 0 };
    return walsift_json_item(document, negative ? -digits_value(digits) : digits_value(digits));
}

walsift_status walsift_json_follow(walsift_bytes document, bool is_jsonb, const array *path,
                                   walsift_bytes *out, type_context *context)
{
    for (size_t i = 0; i < path->count && document.data; i++) {
        if (path->nulls[i])
            document.data = NULL;
        else if (json_kind_of(document) == JSON_ARRAY)
            document = item_by_text(document, path->items[i].bytes);
        else
            TRY(walsift_json_member(document, is_jsonb, path->items[i].bytes, &document, context));
    }
    *out = document;
    return WALSIFT_OK;
}

walsift_status walsift_json_as_text(walsift_bytes value, walsift_bytes *out, type_context *context)
{
    if (json_kind_of(value) == JSON_STRING)
        return walsift_json_unescape(json_inside(value), out, context);
    *out = json_kind_of(value) == JSON_NULL ? (walsift_bytes){ 0 } : value;
    return WALSIFT_OK;
}
