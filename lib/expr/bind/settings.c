/* Finds the calls whose answers depend on the session's settings, and refuses those that we cannot follow. */
#include "expr/bind.h"

#include "types/time_unit.h"
#include "types/time_zone.h"

static void use_zone(binding *b, uint32_t offset)
{
    int64_t ignored;
    if (b->status == WALSIFT_OK)
        walsift_bind_check(b, walsift_zone_at_instant(&b->session.zone, 0, &ignored, &b->context), offset);
}

static void check_printing(binding *b, const bound_node *value, uint32_t offset)
{
    static const char *const names[] = { "time zone",    "DateStyle",          "IntervalStyle",
                                         "bytea_output", "extra_float_digits", "lc_monetary" };
    const sql_type *type = value->type.sql;
    uint32_t settings = walsift_type_text_settings(type), unlike = settings & b->session.unlike_stream;
    if (settings & SETTING_TIME_ZONE)
        use_zone(b, offset);
    /* We print in the zone ourselves, unless the fields of a composite value are unknown. */
    if (settings != EVERY_SETTING)
        unlike &= ~(uint32_t)SETTING_TIME_ZONE;
    if (unlike)
        walsift_bind_fail(b, "0A000", offset,
                          "the text of a value of type %s is not supported with the database's %s: compare "
                          "the value itself, or change that setting for the role that streams",
                          walsift_bind_type_label(b, value->type), names[__builtin_ctz(unlike)]);
    /* The server respells these, and we keep them as they were written. */
    if ((scalar_of(type)->oid == OID_JSONPATH || scalar_of(type)->oid == OID_LQUERY) &&
        value->kind != NODE_COLUMN)
        walsift_bind_fail(b, "0A000", offset, "the text of a %s is not supported, unless it is a column",
                          scalar_of(type)->name);
}

/* A constant's text shows whether it needs the zone when it is read. */
static void check_reading(binding *b, const sql_type *type, bool constant, uint32_t offset)
{
    b->reads_settings = b->reads_settings || type->category != CATEGORY_STRING;
    if (!constant &&
        (walsift_type_text_settings(type) & SETTING_TIME_ZONE || scalar_of(type)->oid == OID_TIMETZ))
        use_zone(b, offset);
}

/* `constants` has NULL for each argument that is not a constant. */
static bool needs_zone(const binding *b, const sql_function *function, const datum *const *constants)
{
    if (function->flags & FUNCTION_TAKES_ZONE)
        return b->session.zone.redefined_word[0] && server_at_least(&b->context, 18);
    if (!(function->flags & FUNCTION_IN_ZONE))
        return false;
    /* Adding hours is the same in every zone, and so are the epoch and whole seconds. */
    for (size_t i = 0; i < 2; i++)
        if (constants[i] && function->arguments[i] == OID_INTERVAL)
            return constants[i]->interval.months || constants[i]->interval.days;
    if (!constants[0] || function->arguments[0] != OID_TEXT)
        return true;
    time_unit unit = walsift_time_unit(constants[0]->bytes);
    return function->result == OID_TIMESTAMPTZ ? unit > UNIT_SECOND : unit != UNIT_EPOCH;
}

bool walsift_bind_check_settings(binding *b, const bound_node *node)
{
    const datum *constants[2] = { 0 };
    for (uint32_t i = 0; i < node->count && i < COUNT_OF(constants); i++)
        if (node->operands[i]->kind == NODE_CONSTANT && !node->operands[i]->is_null)
            constants[i] = &node->operands[i]->value;
    for (const function_call *call = node->call; call; call = call->inner) {
        if (needs_zone(b, call->function, constants))
            use_zone(b, node->offset);
        if (call_is(call, INTRINSIC_CAST_BY_TEXT))
            check_reading(b, call->result_type, constants[0] != NULL, node->offset);
        b->reads_settings = b->reads_settings || call->function->flags & FUNCTION_READS_SETTINGS;
        int64_t ignored;
        if (call->function->arguments[0] == OID_TIME && call->result_type->oid == OID_TIMETZ &&
            b->status == WALSIFT_OK)
            walsift_bind_check(b, walsift_zone_today(&b->session.zone, &ignored, &b->context), node->offset);
        for (uint32_t i = 0; call->function->flags & FUNCTION_PRINTS && i < node->count; i++)
            check_printing(b, node->operands[i], node->offset);
    }
    return b->status == WALSIFT_OK;
}
