/* Choosing among the rows that share a name, by the rules of "Type Conversion" in PostgreSQL's manual. */
#ifndef WALSIFT_EXPR_OVERLOADS_H
#define WALSIFT_EXPR_OVERLOADS_H

#include "expr/bind.h"

typedef struct {
    const char *name;
    bound_node *const *operands;
    uint32_t count;
    bool is_operator;
    uint32_t server_version;
    bool with_extensions; /* The rows of citext and ltree take part. */
} call_request;

static inline bool is_compatible_kind(uint32_t oid)
{
    return oid == OID_ANYCOMPATIBLE || oid == OID_ANYCOMPATIBLEARRAY;
}

static inline bool is_array_kind(uint32_t oid)
{
    return oid == OID_ANYARRAY || oid == OID_ANYCOMPATIBLEARRAY;
}

static inline bool is_polymorphic(uint32_t oid)
{
    return is_compatible_kind(oid) || oid == OID_ANYARRAY || oid == OID_ANYELEMENT ||
           oid == OID_ANYNONARRAY || oid == OID_ANYENUM || oid == OID_ANYRANGE || oid == OID_ANYMULTIRANGE;
}

/* With `assumed`, a quoted literal is taken to have that type. */
static inline bound_type operand_type(const call_request *request, uint32_t index, const bound_type *assumed)
{
    bound_type type = request->operands[index]->type;
    return assumed && is_unknown(type) ? *assumed : type;
}

/* How many rows fit equally well; if that is 1, `chosen` is it, or NULL if only the server has it. */
size_t walsift_choose_overload(const call_request *request, const sql_function **chosen);

/* The OID that a row declares for an argument; 0 if it takes no such argument. */
uint32_t walsift_declared_type(const sql_function *row, uint32_t index);

/* polymorphic.c */

bool walsift_polymorphic_types_agree(const call_request *request, const sql_function *row,
                                     const bound_type *assumed);

/* What a declared OID stands for in this call. Its `sql` is NULL if the arguments do not say. */
bound_type walsift_actual_type(const call_request *request, const sql_function *row, uint32_t oid);

#endif
