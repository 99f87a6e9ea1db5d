#include "expr/overloads.h"

#include "expr/signatures.h"

enum {
    MAX_CANDIDATES = 96,
    CATEGORY_PSEUDO = 'P'
};

typedef struct {
    const call_request *request;
    const sql_function *rows[MAX_CANDIDATES];
    size_t count;
} candidates;

static uint32_t declared_count(const sql_function *row)
{
    uint32_t count = 0;
    while (count < MAX_FUNCTION_ARGUMENTS && row->arguments[count])
        count++;
    return count;
}

uint32_t walsift_declared_type(const sql_function *row, uint32_t index)
{
    uint32_t count = declared_count(row);
    if (index < count)
        return row->arguments[index];
    return row->flags & FUNCTION_VARIADIC ? row->arguments[count - 1] : 0;
}

static bool accepts(const call_request *request, const sql_function *row, const bound_type *assumed)
{
    for (uint32_t i = 0; i < request->count; i++) {
        uint32_t oid = walsift_declared_type(row, i);
        bound_type type = operand_type(request, i, assumed);
        if (oid != OID_ANY && !is_polymorphic(oid) && !is_unknown(type) &&
            !walsift_casts_implicitly(type, built_in(oid)))
            return false;
    }
    return walsift_polymorphic_types_agree(request, row, assumed);
}

static bool is_available(const call_request *request, const sql_function *row)
{
    if (!request->with_extensions && function_is_of_extension(row))
        return false;
    uint32_t count = declared_count(row);
    return (count == request->count || (row->flags & FUNCTION_VARIADIC && count < request->count)) &&
           (request->server_version == 0 || request->server_version >= row->since * 10000);
}

/* Beside a typed operand, an operator's quoted literal is first tried as the same type. */
static bool matches_exactly(const call_request *request, const sql_function *row)
{
    for (uint32_t i = 0; i < request->count; i++) {
        bound_type type = request->operands[i]->type;
        if (is_unknown(type) && request->is_operator && request->count == 2)
            type = request->operands[1 - i]->type;
        if (type.sql->oid != walsift_declared_type(row, i))
            return false;
    }
    return true;
}

static char category_of(uint32_t oid)
{
    const sql_type *type = walsift_type_by_oid(oid);
    return (char)(type ? type->category : CATEGORY_PSEUDO);
}

static bool is_preferred_in(uint32_t oid, char category)
{
    const sql_type *type = walsift_type_by_oid(oid);
    return type && type->preferred && type->category == category;
}

static size_t count_matches(const call_request *request, const sql_function *row, bool or_preferred)
{
    size_t matches = 0;
    for (uint32_t i = 0; i < request->count; i++) {
        const sql_type *type = request->operands[i]->type.sql;
        uint32_t oid = walsift_declared_type(row, i);
        matches += (oid == type->oid && !is_polymorphic(oid)) ||
                   (or_preferred && is_preferred_in(oid, type->category));
    }
    return matches;
}

static void keep_best_matches(candidates *c, bool or_preferred)
{
    size_t best = 0, kept = 0;
    for (size_t i = 0; i < c->count; i++) {
        size_t matches = count_matches(c->request, c->rows[i], or_preferred);
        if (matches > best) {
            best = matches;
            kept = 0;
        }
        if (matches == best)
            c->rows[kept++] = c->rows[i];
    }
    c->count = kept;
}

/* The category for a quoted literal: string if any candidate takes one, or what they all take; else 0. */
static char literal_category(const candidates *c, uint32_t index)
{
    char shared = category_of(walsift_declared_type(c->rows[0], index));
    for (size_t i = 0; i < c->count; i++) {
        char category = category_of(walsift_declared_type(c->rows[i], index));
        if (category == CATEGORY_STRING)
            return category;
        if (category != shared)
            shared = 0;
    }
    return shared;
}

static bool suits_literals(const candidates *c, const sql_function *row)
{
    for (uint32_t index = 0; index < c->request->count; index++) {
        if (!is_unknown(c->request->operands[index]->type))
            continue;
        char category = literal_category(c, index);
        uint32_t oid = walsift_declared_type(row, index);
        if (category_of(oid) != category)
            return false;
        for (size_t i = 0; i < c->count && !is_preferred_in(oid, category); i++)
            if (is_preferred_in(walsift_declared_type(c->rows[i], index), category))
                return false;
    }
    return true;
}

static void keep_those_that_suit_literals(candidates *c)
{
    candidates suited = { .request = c->request };
    for (size_t i = 0; i < c->count; i++)
        if (suits_literals(c, c->rows[i]))
            suited.rows[suited.count++] = c->rows[i];
    if (suited.count)
        *c = suited;
}

/* The last resort: if all typed arguments have one type, the literals may have it too. */
static void assume_one_type(candidates *c)
{
    const bound_type *known = NULL;
    for (uint32_t i = 0; i < c->request->count; i++) {
        const bound_type *type = &c->request->operands[i]->type;
        if (is_unknown(*type))
            continue;
        if (known && !same_type(*known, *type))
            return;
        known = type;
    }
    size_t fitting = 0, last = 0;
    for (size_t i = 0; known && i < c->count; i++) {
        if (accepts(c->request, c->rows[i], known)) {
            fitting++;
            last = i;
        }
    }
    if (fitting == 1) {
        c->rows[0] = c->rows[last];
        c->count = 1;
    }
}

static bool has_arguments_of(const sql_function *row, const sql_function *other)
{
    return memcmp(row->arguments, other->arguments, sizeof row->arguments) == 0;
}

/* A row of ours decides, even if it is too new. A variadic signature may also repeat a plain one. */
static bool is_known(const candidates *c, const sql_function *signature)
{
    for (size_t i = 0; i < c->count; i++)
        if (has_arguments_of(c->rows[i], signature))
            return true;
    for (function_cursor at = { 0 }; walsift_function_next(&at, c->request->name);)
        if (has_arguments_of(at.row, signature))
            return true;
    return false;
}

/* Adds the server's signatures that we have no row for. `room` has a place for each candidate. */
static void add_lacking(candidates *c, sql_function *room)
{
    const call_request *request = c->request;
    const char *signatures = walsift_signatures_of(request->name);
    while (c->count < MAX_CANDIDATES && walsift_signature_next(&signatures, request->server_version, room))
        if (is_available(request, room) && accepts(request, room, NULL) && !is_known(c, room))
            c->rows[c->count++] = room++;
}

size_t walsift_choose_overload(const call_request *request, const sql_function **chosen)
{
    candidates c = { .request = request };
    for (function_cursor at = { 0 }; walsift_function_next(&at, request->name);) {
        *chosen = at.row;
        if (is_available(request, at.row) && !is_polymorphic(at.row->arguments[0]) &&
            matches_exactly(request, at.row))
            return 1;
    }
    for (function_cursor at = { 0 }; walsift_function_next(&at, request->name) && c.count < MAX_CANDIDATES;)
        if (is_available(request, at.row) && accepts(request, at.row, NULL))
            c.rows[c.count++] = at.row;
    sql_function lacking[MAX_CANDIDATES];
    add_lacking(&c, lacking);
    keep_best_matches(&c, false);
    keep_best_matches(&c, true);
    if (c.count > 1)
        keep_those_that_suit_literals(&c);
    if (c.count > 1)
        assume_one_type(&c);
    *chosen = c.count && c.rows[0]->name ? c.rows[0] : NULL;
    return c.count;
}
