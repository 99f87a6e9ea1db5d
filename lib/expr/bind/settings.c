/* Finds the calls whose answers depend on the session's settings, and refuses those that we cannot follow. */
#include "expr/bind.h"

#include "types/resolve.h"
#include "types/time_unit.h"
#include "types/time_zone.h"

static uint32_t settings_of_text(bound_type type)
{
    if (type.sql == &walsift_type_opaque)
        return type.user ? type.user->text_settings : 0;
    return walsift_type_text_settings(type.sql);
}

static void use_zone(binding *b, uint32_t offset)
{
    b->zone_used = true;
    if (b->session.zone.named && b->status == WALSIFT_OK)
        walsift_bind_check(b, walsift_zone_refuse(&b->session.zone, &b->context), offset);
}

static void check_printing(binding *b, bound_type type, uint32_t offset)
{
    static const char *const names[] = { "time zone",    "DateStyle",          "IntervalStyle",
                                         "bytea_output", "extra_float_digits", "lc_monetary" };
    uint32_t settings = settings_of_text(type), unlike = settings & b->session.unlike_stream;
    if (settings & SETTING_TIME_ZONE)
        use_zone(b, offset);
    /* We print in the zone ourselves, but the text of an opaque value is the stream's. */
    if (type.sql != &walsift_type_opaque)
        unlike &= ~(uint32_t)SETTING_TIME_ZONE;
    if (unlike)
        walsift_bind_fail(b, "0A000", offset,
                          "the text of a value of type %s is not supported with the database's %s: compare "
                          "the value itself, or change that setting for the role that streams",
                          walsift_bind_type_label(b, type), names[__builtin_ctz(unlike)]);
}

/* Whether text needs the zone shows only when it is read, so a named zone fails just the rows that do. */
static void check_reading(binding *b, const function_call *call, bool constant)
{
    const sql_type *type = call->result_type->element ? call->result_type->element : call->result_type;
    b->reads_intervals = b->reads_intervals || type->oid == OID_INTERVAL;
    if (type->oid != OID_TIMESTAMPTZ || constant)
        return;
    b->zone_used = true;
    if (b->session.zone.named)
        walsift_bind_notice(b,
                            "the cast to timestamptz fails on text without an offset, because the database's "
                            "time zone \"%s\" is a named one",
                            b->session.zone.name);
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
            check_reading(b, call, constants[0] != NULL);
        for (uint32_t i = 0; call->function->flags & FUNCTION_PRINTS && i < node->count; i++)
            check_printing(b, node->operands[i]->type, node->offset);
    }
    return b->status == WALSIFT_OK;
}
