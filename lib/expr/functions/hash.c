/* The server's hash functions, and the bounds of hash partitions. */
#include "expr/function.h"
#include "types/server_hash.h"

/* A second argument is the seed. */
static walsift_status hash(const datum *arguments, datum *out, function_call *call)
{
    uint64_t result;
    TRY(walsift_server_hash(call->types[0], arguments, call->count == 2 ? (uint64_t)arguments[1].integer : 0,
                            &result, &call->context));
    out->integer = call->count == 2 ? (int64_t)result : (int32_t)(uint32_t)result;
    return WALSIFT_OK;
}

/* After the table come the modulus, the remainder and the key. Binding has checked the key's types. */
static walsift_status in_partition(const datum *arguments, datum *out, function_call *call)
{
    out->integer = false;
    if (call->nulls[1] || call->nulls[2])
        return WALSIFT_OK;
    int64_t modulus = arguments[1].integer, remainder = arguments[2].integer;
    if (remainder < 0 || remainder >= modulus)
        return FAIL_VALUE(&call->context, "22023",
                          "remainder for hash partition must be from zero to less than modulus");
    uint64_t whole = 0;
    for (uint32_t i = FIRST_PARTITION_KEY; i < call->count; i++) {
        if (call->nulls[i])
            continue;
        uint64_t part;
        TRY(walsift_server_hash(call->types[i], &arguments[i], UINT64_C(0x7A5B22367996DCFD), &part,
                                &call->context));
        whole ^= part + UINT64_C(0x49a0f4dd15e5a8e3) + (whole << 54) + (whole >> 7);
    }
    out->integer = whole % (uint64_t)modulus == (uint64_t)remainder;
    return WALSIFT_OK;
}

#define HASHES(name, extended, type, version)                                                                \
    FUNCTION(name, (type), OID_INT4, hash, .flags = FUNCTION_HASHES, .since = (version)),                    \
        FUNCTION(name extended, (type, OID_INT8), OID_INT8, hash, .flags = FUNCTION_HASHES,                  \
                 .since = (version))
#define PREFIXED(name, type, version) HASHES("hash" name, "extended", type, version)
#define SUFFIXED(name, type, version) HASHES(name "_hash", "_extended", type, version)

const sql_function walsift_hash_functions[] = {
    PREFIXED("int2", OID_INT2, 0),
    PREFIXED("int4", OID_INT4, 0),
    PREFIXED("int8", OID_INT8, 0),
    PREFIXED("oid", OID_OID, 0),
    PREFIXED("float4", OID_FLOAT4, 0),
    PREFIXED("float8", OID_FLOAT8, 0),
    PREFIXED("text", OID_TEXT, 0),
    PREFIXED("bpchar", OID_BPCHAR, 0),
    PREFIXED("name", OID_NAME, 0),
    PREFIXED("inet", OID_INET, 0),
    PREFIXED("macaddr", OID_MACADDR, 0),
    PREFIXED("macaddr8", OID_MACADDR8, 0),
    PREFIXED("bool", OID_BOOL, 18),
    PREFIXED("bytea", OID_BYTEA, 18),
    PREFIXED("date", OID_DATE, 18),
    SUFFIXED("uuid", OID_UUID, 0),
    SUFFIXED("time", OID_TIME, 0),
    SUFFIXED("timetz", OID_TIMETZ, 0),
    SUFFIXED("timestamp", OID_TIMESTAMP, 0),
    SUFFIXED("timestamptz", OID_TIMESTAMPTZ, 18),
    SUFFIXED("interval", OID_INTERVAL, 0),
    HASHES("hash_numeric", "_extended", OID_NUMERIC, 0),
    HASHES("hash_array", "_extended", OID_ANYARRAY, 0),
    FUNCTION(PARTITION_TEST_NAME, (OID_OID, OID_INT4, OID_INT4, OID_ANY), OID_BOOL, in_partition,
             .flags = FUNCTION_HASHES | FUNCTION_TAKES_NULLS | FUNCTION_VARIADIC),
    END_OF_FUNCTIONS,
};
