/* What the polymorphic types of a signature stand for in a call. */
#include "expr/overloads.h"

#include "types/range.h"

typedef struct {
    bound_type element;
    const sql_type *range, *multirange; /* NULL unless an argument has one. */
} shared_types;

/* Before 14, the functions of arrays wanted their element type exactly. */
static bool casts_to_element(const call_request *request, uint32_t oid)
{
    return is_compatible_kind(oid) && (request->server_version == 0 || request->server_version >= 140000);
}

/* The element type that an argument implies. Its `sql` is NULL if the argument is of the wrong kind. */
static bound_type implied_element(uint32_t oid, bound_type type, shared_types *shared)
{
    if (is_array_kind(oid))
        return element_of(type);
    if (oid != OID_ANYRANGE && oid != OID_ANYMULTIRANGE) {
        bool fits =
            oid == OID_ANYENUM ? type.sql == &walsift_type_enum : oid == OID_ANYELEMENT || !type.sql->element;
        return fits ? type : (bound_type){ 0 };
    }
    const sql_type *range = oid == OID_ANYRANGE ? type.sql : type.sql->range;
    if (!range || !is_range(range) || (shared->range && shared->range != range))
        return (bound_type){ 0 };
    shared->range = range;
    shared->multirange = oid == OID_ANYMULTIRANGE ? type.sql : shared->multirange;
    return (bound_type){ range->subtype, NULL };
}

static bool find_shared(const call_request *request, const sql_function *row, const bound_type *assumed,
                        shared_types *shared)
{
    *shared = (shared_types){ .element.sql = &walsift_type_unknown };
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < request->count; i++) {
            uint32_t oid = walsift_declared_type(row, i);
            bound_type type = operand_type(request, i, assumed);
            if (!is_polymorphic(oid) || is_unknown(type))
                continue;
            type = implied_element(oid, type, shared);
            if (!type.sql || (pass == 0 && !walsift_widen_common_type(&shared->element, type)))
                return false;
            if (pass == 1 &&
                !(casts_to_element(request, oid) ? walsift_casts_implicitly(type, shared->element)
                                                 : same_type(type, shared->element)))
                return false;
        }
    }
    return row->arguments[0] != OID_ANYENUM || !is_unknown(shared->element);
}

bool walsift_polymorphic_types_agree(const call_request *request, const sql_function *row,
                                     const bound_type *assumed)
{
    shared_types shared;
    return find_shared(request, row, assumed, &shared);
}

#define IF_ITS_RANGE(prefix, subtype, range_oid, multirange_oid)                                             \
    if (single == &walsift_type_##prefix##range)                                                             \
        return &walsift_type_##prefix##multirange;

static const sql_type *built_in_multirange(const sql_type *single)
{
    RANGE_TYPES(IF_ITS_RANGE)
    return NULL;
}

bound_type walsift_actual_type(const call_request *request, const sql_function *row, uint32_t oid)
{
    if (!is_polymorphic(oid))
        return built_in(oid);
    shared_types shared;
    find_shared(request, row, NULL, &shared);
    if (oid == OID_ANYRANGE)
        return (bound_type){ shared.range, NULL };
    if (oid == OID_ANYMULTIRANGE)
        return (bound_type){ shared.multirange ? shared.multirange : built_in_multirange(shared.range),
                             NULL };
    bound_type element = shared.element;
    if (is_unknown(element))
        element = casts_to_element(request, oid) ? built_in(OID_TEXT) : (bound_type){ 0 };
    return element.sql && is_array_kind(oid) ? array_of(element) : element;
}
