/* Operators and functions of the extension ltree. */
#include "types/ltree.h"

#include "expr/function.h"
#include "types/array.h"
#include "types/text_builder.h"

static bool is_ancestor(walsift_bytes outer, walsift_bytes path)
{
    return !outer.size || (path.size >= outer.size && memcmp(path.data, outer.data, outer.size) == 0 &&
                           (path.size == outer.size || path.data[outer.size] == '.'));
}

/* The items of an argument that is an array, or else the argument alone. */
static walsift_status list_argument(const datum *arguments, uint32_t index, array *out, function_call *call)
{
    *out = call->types[index]->element ? *arguments[index].array
                                       : (array){ .items = &arguments[index], .count = 1 };
    if (out->dimension_count > 1)
        return FAIL_VALUE(&call->context, "2202E", "array must be one-dimensional");
    if (out->nulls && memchr(out->nulls, true, out->count))
        return FAIL_VALUE(&call->context, "22004", "array must not contain nulls");
    return WALSIFT_OK;
}

/* Whether any pair passes. `variant` is the place of the ancestors, or of the queries. */
static walsift_status test(const datum *arguments, datum *out, function_call *call)
{
    uint32_t side = (uint32_t)call->function->variant;
    array patterns, paths = { 0 };
    TRY(list_argument(arguments, side, &patterns, call));
    if (patterns.count)
        TRY(list_argument(arguments, !side, &paths, call));
    bool found = false, matches = scalar_of(call->types[side])->oid == OID_LQUERY;
    for (size_t i = 0; i < (size_t)patterns.count * paths.count && !found; i++) {
        walsift_bytes pattern = patterns.items[i % patterns.count].bytes,
                      path = paths.items[i / patterns.count].bytes;
        count_work(&call->context, pattern.size + STEP_WORK);
        if (matches)
            TRY(walsift_lquery_match(path, pattern, &found, &call->context));
        else
            found = is_ancestor(pattern, path);
    }
    out->integer = found;
    return WALSIFT_OK;
}

static walsift_status from_text(const datum *arguments, datum *out, function_call *call)
{
    return type_read_text(&walsift_type_ltree, arguments[0].bytes, out, &call->context);
}

static walsift_status to_text(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    *out = arguments[0];
    return WALSIFT_OK;
}

/*
 * Where the server cuts no labels out of the middle of a path, it leaves the labels before them hidden in the
 * empty result, and || brings them back. Such a result points here.
 */
static const char empty_cut[] = "cut";

static walsift_status concatenate(const datum *arguments, datum *out, function_call *call)
{
    text_builder t = { .context = &call->context };
    for (size_t i = 0; i < 2; i++) {
        if (arguments[i].bytes.data == empty_cut)
            return FAIL_UNSUPPORTED(&call->context,
                                    "|| is not supported on an empty subpath from the middle of a path, "
                                    "since the server then adds labels that were cut off");
        if (call->function->arguments[i] == OID_TEXT)
            TRY(from_text(&arguments[i], out, call));
        text_add(&t, t.size && arguments[i].bytes.size ? "." : "");
        walsift_text_add(&t, arguments[i].bytes);
    }
    TRY(text_finish(&t, &out->bytes));
    return ltree_levels(out->bytes) <= LTREE_MAX_LEVELS
               ? WALSIFT_OK
               : FAIL_VALUE(&call->context, "54000", "number of ltree levels exceeds the maximum allowed");
}

static walsift_status count_levels(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->integer = ltree_levels(arguments[0].bytes);
    return WALSIFT_OK;
}

/* The labels from `start` to the one before `end`, counted from 0. */
static walsift_bytes labels_between(walsift_bytes path, int64_t start, int64_t end)
{
    scanner s = scan_over(path);
    walsift_bytes part = { path.data, 0 };
    for (int64_t i = 0; i < end && !scan_done(&s); i++) {
        walsift_bytes label = ltree_next_label(&s);
        if (i >= start)
            part = bytes_between(i == start ? label.data : part.data, label.data + label.size);
    }
    return part;
}

/* subltree, and with a `variant` of 1 subpath, which takes a length and counts from the end if negative. */
static walsift_status cut(const datum *arguments, datum *out, function_call *call)
{
    int64_t levels = ltree_levels(arguments[0].bytes), start = arguments[1].integer;
    int64_t end = call->count == 3 ? arguments[2].integer : LTREE_MAX_LEVELS;
    if (call->function->variant) {
        start += start < 0 ? levels : 0;
        /* Older servers go round a second time. */
        start += start < 0 && !server_at_least(&call->context, 19) ? levels : 0;
        end += end < 0 ? levels : start;
    }
    if (start < 0 || start >= levels || start > end || end > INT32_MAX)
        return FAIL_VALUE(&call->context, "22023", "invalid positions");
    out->bytes = start && start == end ? (walsift_bytes){ empty_cut, 0 }
                                       : labels_between(arguments[0].bytes, start, end);
    return WALSIFT_OK;
}

static walsift_status find_index(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes sought = arguments[1].bytes;
    int64_t start = call->count == 3 ? arguments[2].integer : 0, index = 0;
    if (start == INT32_MIN)
        return FAIL_UNSUPPORTED(&call->context, "index() is not supported with the smallest integer");
    start += start < 0 ? ltree_levels(arguments[0].bytes) : 0;
    out->integer = -1;
    for (scanner s = scan_over(arguments[0].bytes); sought.size && !scan_done(&s) && out->integer < 0;
         index++) {
        if (index >= start && is_ancestor(sought, scan_rest(&s)))
            out->integer = index;
        count_work(&call->context, ltree_next_label(&s).size + sought.size);
    }
    return WALSIFT_OK;
}

/* The longest path that is above all, and none of them. */
static walsift_status common_ancestor(const datum *arguments, datum *out, function_call *call)
{
    array paths = { .items = arguments, .count = call->count };
    if (call->count == 1)
        TRY(list_argument(arguments, 0, &paths, call));
    call->returns_null = !paths.count;
    int64_t shared = LTREE_MAX_LEVELS;
    for (uint32_t i = 0; i < paths.count; i++) {
        scanner first = scan_over(paths.items[0].bytes), other = scan_over(paths.items[i].bytes);
        call->returns_null |= scan_done(&other);
        int64_t same = 0;
        while (same < shared && bytes_compare(ltree_next_label(&first), ltree_next_label(&other)) == 0 &&
               !scan_done(&other))
            same++;
        shared = same;
        out->bytes = labels_between(paths.items[0].bytes, 0, shared);
        count_work(&call->context, out->bytes.size + STEP_WORK);
    }
    return WALSIFT_OK;
}

#define EITHER_WAY(name, converse, pattern, path)                                                            \
    FUNCTION(name, (pattern, path), OID_BOOL, test),                                                         \
        FUNCTION(converse, (path, pattern), OID_BOOL, test, .variant = 1)

const sql_function walsift_ltree_functions[] = {
    EITHER_WAY("@>", "<@", OID_LTREE, OID_LTREE),
    EITHER_WAY("@>", "<@", OID_LTREE_ARRAY, OID_LTREE),
    EITHER_WAY("@>", "<@", OID_LTREE, OID_LTREE_ARRAY),
    EITHER_WAY("~", "~", OID_LQUERY, OID_LTREE),
    EITHER_WAY("~", "~", OID_LQUERY, OID_LTREE_ARRAY),
    EITHER_WAY("?", "?", OID_LQUERY_ARRAY, OID_LTREE),
    EITHER_WAY("?", "?", OID_LQUERY_ARRAY, OID_LTREE_ARRAY),
    FUNCTION("||", (OID_LTREE, OID_LTREE), OID_LTREE, concatenate),
    FUNCTION("||", (OID_LTREE, OID_TEXT), OID_LTREE, concatenate, .flags = FUNCTION_READS_SETTINGS),
    FUNCTION("||", (OID_TEXT, OID_LTREE), OID_LTREE, concatenate, .flags = FUNCTION_READS_SETTINGS),
    FUNCTION("text2ltree", (OID_TEXT), OID_LTREE, from_text, .flags = FUNCTION_READS_SETTINGS),
    FUNCTION("ltree2text", (OID_LTREE), OID_TEXT, to_text),
    FUNCTION("nlevel", (OID_LTREE), OID_INT4, count_levels),
    FUNCTION("subltree", (OID_LTREE, OID_INT4, OID_INT4), OID_LTREE, cut),
    FUNCTION("subpath", (OID_LTREE, OID_INT4), OID_LTREE, cut, .variant = 1),
    FUNCTION("subpath", (OID_LTREE, OID_INT4, OID_INT4), OID_LTREE, cut, .variant = 1),
    FUNCTION("index", (OID_LTREE, OID_LTREE), OID_INT4, find_index),
    FUNCTION("index", (OID_LTREE, OID_LTREE, OID_INT4), OID_INT4, find_index),
    FUNCTION("lca", (OID_LTREE_ARRAY), OID_LTREE, common_ancestor),
    FUNCTION("lca", (OID_LTREE, OID_LTREE), OID_LTREE, common_ancestor),
    FUNCTION("lca", (OID_LTREE, OID_LTREE, OID_LTREE), OID_LTREE, common_ancestor),
    END_OF_FUNCTIONS,
};
