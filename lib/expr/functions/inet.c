/* Operators, functions and casts of inet and cidr. */
#include "types/inet.h"
#include "expr/function.h"

enum {
    OUTER_IS_RIGHT = 1,
    STRICTLY = 2
};

static walsift_status contains(const datum *arguments, datum *out, function_call *call)
{
    int32_t side = call->function->variant & OUTER_IS_RIGHT;
    const inet *outer = arguments[side].inet, *inner = arguments[!side].inet;
    bool narrower =
        call->function->variant & STRICTLY ? inner->prefix > outer->prefix : inner->prefix >= outer->prefix;
    out->integer = narrower && walsift_inet_share(outer, inner, outer->prefix);
    return WALSIFT_OK;
}

static uint8_t shorter_prefix(const inet *a, const inet *b)
{
    return a->prefix < b->prefix ? a->prefix : b->prefix;
}

static walsift_status overlaps(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    const inet *a = arguments[0].inet, *b = arguments[1].inet;
    out->integer = walsift_inet_share(a, b, shorter_prefix(a, b));
    return WALSIFT_OK;
}

static walsift_status same_family(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->integer = arguments[0].inet->width == arguments[1].inet->width;
    return WALSIFT_OK;
}

static walsift_status family(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->integer = arguments[0].inet->width == IPV4_BITS ? 4 : 6;
    return WALSIFT_OK;
}

static walsift_status mask_length(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->integer = arguments[0].inet->prefix;
    return WALSIFT_OK;
}

/* With its prefix if `variant` is set. */
static walsift_status to_text(const datum *arguments, datum *out, function_call *call)
{
    return walsift_inet_print(arguments[0].inet, call->function->variant, &out->bytes, &call->context);
}

/* With ones if `variant` is set, otherwise with zeros. */
static walsift_status fill_host(const datum *arguments, datum *out, function_call *call)
{
    return walsift_inet_keep(walsift_inet_fill_host(*arguments[0].inet, call->function->variant), out,
                             &call->context);
}

static inet inverted(inet value)
{
    for (size_t i = 0; i < value.width / 8U; i++)
        value.address[i] = (uint8_t)~value.address[i];
    return value;
}

/* The network's if `variant` is set, otherwise the host's. */
static walsift_status mask(const datum *arguments, datum *out, function_call *call)
{
    inet host = walsift_inet_fill_host(
        (inet){ .width = arguments[0].inet->width, .prefix = arguments[0].inet->prefix }, true);
    host.prefix = host.width;
    return walsift_inet_keep(call->function->variant ? inverted(host) : host, out, &call->context);
}

static walsift_status set_mask_length(const datum *arguments, datum *out, function_call *call)
{
    inet value = *arguments[0].inet;
    int64_t prefix = arguments[1].integer == -1 ? value.width : arguments[1].integer;
    if (prefix < 0 || prefix > value.width)
        return FAIL_VALUE(&call->context, "22023", "invalid mask length");
    value.prefix = (uint8_t)prefix;
    return walsift_inet_keep(call->function->result == OID_CIDR ? walsift_inet_fill_host(value, false)
                                                                : value,
                             out, &call->context);
}

static walsift_status merge(const datum *arguments, datum *out, function_call *call)
{
    inet value = *arguments[0].inet;
    if (value.width != arguments[1].inet->width)
        return FAIL_VALUE(&call->context, "22023", "cannot merge addresses from different families");
    for (value.prefix = shorter_prefix(&value, arguments[1].inet);
         !walsift_inet_share(&value, arguments[1].inet, value.prefix);)
        value.prefix--;
    return walsift_inet_keep(walsift_inet_fill_host(value, false), out, &call->context);
}

static walsift_status invert(const datum *arguments, datum *out, function_call *call)
{
    return walsift_inet_keep(inverted(*arguments[0].inet), out, &call->context);
}

static walsift_status combine_bits(const datum *arguments, datum *out, function_call *call)
{
    inet value = *arguments[0].inet;
    const inet *other = arguments[1].inet;
    if (value.width != other->width)
        return FAIL_VALUE(&call->context, "22023", "cannot combine inet values of different sizes");
    value.prefix = value.prefix > other->prefix ? value.prefix : other->prefix;
    for (size_t i = 0; i < sizeof value.address; i++)
        value.address[i] = (uint8_t)(call->function->name[0] == '&' ? value.address[i] & other->address[i]
                                                                    : value.address[i] | other->address[i]);
    return walsift_inet_keep(value, out, &call->context);
}

static walsift_status shift(const datum *arguments, datum *out, function_call *call)
{
    size_t side = call->function->arguments[0] != OID_INET;
    uint64_t offset = (uint64_t)arguments[!side].integer;
    return walsift_inet_add(arguments[side].inet,
                            (int64_t)(call->function->name[0] == '-' ? 0 - offset : offset), out,
                            &call->context);
}

static walsift_status difference(const datum *arguments, datum *out, function_call *call)
{
    return walsift_inet_difference(arguments[0].inet, arguments[1].inet, &out->integer, &call->context);
}

#define TEST(name, ...) FUNCTION(name, (OID_INET, OID_INET), OID_BOOL, __VA_ARGS__)
/* Unlike printing, a cast to text always shows the prefix. */
#define TEXT_CASTS(type)                                                                                     \
    CAST(type, OID_TEXT, to_text, .variant = true), CAST(type, OID_VARCHAR, to_text, .variant = true),       \
        CAST(type, OID_BPCHAR, to_text, .variant = true)

const sql_function walsift_inet_functions[] = {
    TEST("<<", contains, .variant = OUTER_IS_RIGHT | STRICTLY),
    TEST("<<=", contains, .variant = OUTER_IS_RIGHT),
    TEST(">>", contains, .variant = STRICTLY),
    TEST(">>=", contains),
    TEST("&&", overlaps),
    TEST("inet_same_family", same_family),
    FUNCTION("~", (OID_INET), OID_INET, invert),
    FUNCTION("&", (OID_INET, OID_INET), OID_INET, combine_bits),
    FUNCTION("|", (OID_INET, OID_INET), OID_INET, combine_bits),
    FUNCTION("+", (OID_INET, OID_INT8), OID_INET, shift),
    FUNCTION("+", (OID_INT8, OID_INET), OID_INET, shift),
    FUNCTION("-", (OID_INET, OID_INT8), OID_INET, shift),
    FUNCTION("-", (OID_INET, OID_INET), OID_INT8, difference),
    FUNCTION("family", (OID_INET), OID_INT4, family),
    FUNCTION("masklen", (OID_INET), OID_INT4, mask_length),
    FUNCTION("host", (OID_INET), OID_TEXT, to_text),
    FUNCTION("network", (OID_INET), OID_CIDR, fill_host),
    FUNCTION("broadcast", (OID_INET), OID_INET, fill_host, .variant = true),
    FUNCTION("hostmask", (OID_INET), OID_INET, mask),
    FUNCTION("netmask", (OID_INET), OID_INET, mask, .variant = true),
    FUNCTION("set_masklen", (OID_INET, OID_INT4), OID_INET, set_mask_length),
    FUNCTION("set_masklen", (OID_CIDR, OID_INT4), OID_CIDR, set_mask_length),
    FUNCTION("inet_merge", (OID_INET, OID_INET), OID_CIDR, merge),
    CAST(OID_CIDR, OID_INET, NULL, .flags = FUNCTION_IMPLICIT),
    CAST(OID_INET, OID_CIDR, fill_host),
    TEXT_CASTS(OID_INET),
    TEXT_CASTS(OID_CIDR),
    CAST(OID_INET, OID_CITEXT, to_text, .variant = true),
    END_OF_FUNCTIONS,
};
