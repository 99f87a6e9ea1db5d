/*
 * json and jsonb. Both stay text: json as it was written, and jsonb as the server prints it. So a value from
 * the stream needs one check and no copy, and a part of a document is a slice of it. Unless a function says
 * otherwise, its documents have passed that check, and have no space around them.
 */
#ifndef WALSIFT_TYPES_JSON_TYPES_H
#define WALSIFT_TYPES_JSON_TYPES_H

#include "types/scan.h"
#include "types/type.h"

/* What jsonb prints as a backslash and a letter. Other control characters become \u00XX. */
#define JSONB_ESCAPED "\"\\\b\f\n\r\t"
#define JSONB_ESCAPE_LETTERS "\"\\bfnrt"

/* In the order of jsonb. */
typedef enum {
    JSON_NULL,
    JSON_STRING,
    JSON_NUMBER,
    JSON_BOOLEAN,
    JSON_ARRAY,
    JSON_OBJECT
} json_kind;

extern const sql_type walsift_type_json, walsift_type_jsonb, walsift_type_jsonpath;

static inline json_kind json_kind_of(walsift_bytes value)
{
    switch (value.data[0]) {
    case '{':
        return JSON_OBJECT;
    case '[':
        return JSON_ARRAY;
    case '"':
        return JSON_STRING;
    case 't':
    case 'f':
        return JSON_BOOLEAN;
    case 'n':
        return JSON_NULL;
    default:
        return JSON_NUMBER;
    }
}

/* A string without its quotes. */
static inline walsift_bytes json_inside(walsift_bytes value)
{
    return (walsift_bytes){ value.data + 1, value.size - 2 };
}

/* Takes true, false or null. */
static inline bool json_take_word(scanner *s)
{
    walsift_bytes word = bytes_of(scan_peek(s) == 't' ? "true" : scan_peek(s) == 'f' ? "false" : "null");
    bool found = scan_rest(s).size >= word.size && memcmp(s->at, word.data, word.size) == 0;
    s->at += found ? word.size : 0;
    return found;
}

/* json_read.c. These two take any text. With `decodable`, each escape must stand for a character of text. */
walsift_status walsift_json_check(walsift_bytes text, bool decodable, type_context *context);
walsift_status walsift_jsonb_normalize(walsift_bytes text, walsift_bytes *out, type_context *context);
/* What the inside of a string stands for. */
walsift_status walsift_json_unescape(walsift_bytes inside, walsift_bytes *out, type_context *context);

/* json_types.c. Orders the insides of two jsonb strings by the bytes that they stand for. */
int walsift_jsonb_compare_strings(walsift_bytes a, walsift_bytes b);
/* Whether the inside of a string, as jsonb prints it, stands for `text`. */
bool walsift_jsonb_string_is(walsift_bytes inside, walsift_bytes text);

/* json_walk.c. Walks the items of an array or the members of an object. */
typedef struct {
    scanner text;
    bool in_object;
    walsift_bytes key;   /* The inside of a member's key. */
    walsift_bytes value; /* An item, or a member's value. */
} json_walk;

static inline json_walk json_walk_over(walsift_bytes container)
{
    return (json_walk){ .text = scan_over(json_inside(container)), .in_object = container.data[0] == '{' };
}

/* Takes the next key or value, and what separates it from the last. It is empty at a closing bracket. */
walsift_bytes walsift_json_take_value(scanner *s);

bool walsift_json_next(json_walk *walk);
size_t walsift_json_count(walsift_bytes container);

/* Lookups give NULL `data` for what is not there. Of equal keys in json, the last counts. */
walsift_status walsift_json_member(walsift_bytes document, bool is_jsonb, walsift_bytes key,
                                   walsift_bytes *out, type_context *context);
/* A negative index counts from the end. */
walsift_bytes walsift_json_item(walsift_bytes document, int64_t index);
/* `path` is an array of text. */
walsift_status walsift_json_follow(walsift_bytes document, bool is_jsonb, const array *path,
                                   walsift_bytes *out, type_context *context);
/* As ->> gives it, which is NULL `data` for a JSON null. */
walsift_status walsift_json_as_text(walsift_bytes value, walsift_bytes *out, type_context *context);

/* jsonb_operators.c */
int walsift_jsonb_compare(const datum *a, const datum *b);
walsift_status walsift_jsonb_contains(walsift_bytes outer, walsift_bytes inner, bool *out,
                                      type_context *context);
/* Whether `name` is a key, a string among the items, or the document itself. */
bool walsift_jsonb_has(walsift_bytes document, walsift_bytes name);
walsift_status walsift_jsonb_concatenate(walsift_bytes a, walsift_bytes b, walsift_bytes *out,
                                         type_context *context);
/* Without the members and string items that `names`, an array of text, holds. */
walsift_status walsift_jsonb_remove_names(walsift_bytes document, const array *names, walsift_bytes *out,
                                          type_context *context);
walsift_status walsift_jsonb_remove_item(walsift_bytes document, int64_t index, walsift_bytes *out,
                                         type_context *context);

#endif
