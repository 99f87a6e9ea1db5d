/* The operators and functions that run a jsonpath. */
#include "expr/function.h"
#include "expr/path_query.h"
#include "expr/regex.h"
#include "types/json_types.h"
#include "types/text_builder.h"

typedef enum {
    ASKS_EXISTENCE,
    ASKS_TRUTH,
    ASKS_FIRST,
    ASKS_ALL
} path_question;

static bool is_operator(const function_call *call)
{
    return call->function->name[0] == '@';
}

static walsift_status compile(walsift_bytes text, bool reused, const jsonpath **out, function_call *call)
{
    jsonpath *path;
    TRY_ALLOC(&call->context, path, 1);
    TRY(walsift_jsonpath_parse(text, path, &call->context));
    if (path->has_variables && is_operator(call))
        return FAIL_UNSUPPORTED(&call->context,
                                "a jsonpath with variables is not supported after %s: pass them to a "
                                "function such as jsonb_path_exists()",
                                call->function->name);
    for (path_node *node = path->regexes; node; node = node->other_regex) {
        regex_options options = { .flags = bytes_of(node->flags),
                                  .rules = call->collation,
                                  .reused = reused };
        walsift_arena_reset(&call->context.workspace->scratch);
        TRY(walsift_regex_compile(node->text, &options, &node->regex, &call->context));
    }
    *out = path;
    return WALSIFT_OK;
}

static walsift_status prepare_path(const datum *const *constants, function_call *call)
{
    const jsonpath *path = NULL;
    walsift_status status = constants[1] ? compile(constants[1]->bytes, true, &path, call) : WALSIFT_OK;
    call->prepared = path;
    /* The server checks the regular expressions of a path when it reads the literal. */
    if (status == WALSIFT_ERR_VALUE && call->context.error)
        call->context.error->status = WALSIFT_ERR_BIND;
    return status == WALSIFT_ERR_VALUE ? WALSIFT_ERR_BIND : status;
}

static walsift_status give_truth(const path_results *found, bool silent, datum *out, function_call *call)
{
    json_kind kind = found->count == 1 ? json_kind_of(found->items[0]) : JSON_ARRAY;
    if (kind != JSON_BOOLEAN && kind != JSON_NULL && !silent)
        return FAIL_VALUE(&call->context, "22038", "single boolean result is expected");
    call->returns_null = kind != JSON_BOOLEAN;
    out->integer = kind == JSON_BOOLEAN && found->items[0].data[0] == 't';
    return WALSIFT_OK;
}

static walsift_status give_array(const path_results *found, datum *out, function_call *call)
{
    text_builder t = { .context = &call->context };
    text_add(&t, "[");
    for (size_t i = 0; i < found->count; i++) {
        text_add(&t, i ? ", " : "");
        walsift_text_add(&t, found->items[i]);
    }
    text_add(&t, "]");
    return text_finish(&t, &out->bytes);
}

/* A function may also get the variables, and whether to suppress errors, which an operator always does. */
static walsift_status query(const datum *arguments, datum *out, function_call *call)
{
    const jsonpath *path = call->prepared;
    if (!path)
        TRY(compile(arguments[1].bytes, false, &path, call));
    walsift_bytes variables = call->count > 2 ? arguments[2].bytes : bytes_of("{}");
    if (json_kind_of(variables) != JSON_OBJECT)
        return FAIL_VALUE(&call->context, "22023", "\"vars\" argument is not an object");
    bool silent = is_operator(call) || (call->count > 3 && arguments[3].integer), failed;
    path_results found = { .needs_one = call->function->variant == ASKS_EXISTENCE };
    TRY(walsift_path_query(path, arguments[0].bytes, variables, silent, &found, &failed, &call->context));
    switch ((path_question)call->function->variant) {
    case ASKS_EXISTENCE:
        call->returns_null = failed;
        out->integer = found.count > 0;
        break;
    case ASKS_TRUTH:
        return give_truth(&found, silent, out, call);
    case ASKS_FIRST:
        call->returns_null = !found.count;
        out->bytes = found.count ? found.items[0] : variables;
        break;
    case ASKS_ALL:
        return give_array(&found, out, call);
    }
    return WALSIFT_OK;
}

#define QUERY(name, arguments, result, question)                                                             \
    FUNCTION(name, arguments, result, query, .prepare = prepare_path, .variant = (question),                 \
             .flags = FUNCTION_CLASSIFIES_BY_DEFAULT)
#define WITH_OPTIONS(name, result, question)                                                                 \
    QUERY(name, (OID_JSONB, OID_JSONPATH), result, question),                                                \
        QUERY(name, (OID_JSONB, OID_JSONPATH, OID_JSONB), result, question),                                 \
        QUERY(name, (OID_JSONB, OID_JSONPATH, OID_JSONB, OID_BOOL), result, question)

const sql_function walsift_jsonpath_functions[] = {
    QUERY("@?", (OID_JSONB, OID_JSONPATH), OID_BOOL, ASKS_EXISTENCE),
    QUERY("@@", (OID_JSONB, OID_JSONPATH), OID_BOOL, ASKS_TRUTH),
    WITH_OPTIONS("jsonb_path_exists", OID_BOOL, ASKS_EXISTENCE),
    WITH_OPTIONS("jsonb_path_match", OID_BOOL, ASKS_TRUTH),
    WITH_OPTIONS("jsonb_path_query_first", OID_JSONB, ASKS_FIRST),
    WITH_OPTIONS("jsonb_path_query_array", OID_JSONB, ASKS_ALL),
    END_OF_FUNCTIONS,
};
