/* The families of functions, the types that compare, and the functions of the server's that we refuse. */
#include "expr/function.h"

#include "expr/lexer.h"

#define ALIKE(type) FUNCTION(ORDER_NAME, (type, type), OID_INT4, NULL)
#define MIXED(a, b) FUNCTION(ORDER_NAME, (a, b), OID_INT4, NULL), FUNCTION(ORDER_NAME, (b, a), OID_INT4, NULL)

/* Here a row needs no body: the left type's `compare` serves. */
const sql_function walsift_comparison_functions[] = {
    ALIKE(OID_INT4),
    ALIKE(OID_TEXT),
    ALIKE(OID_INT8),
    ALIKE(OID_INT2),
    MIXED(OID_INT2, OID_INT4),
    MIXED(OID_INT2, OID_INT8),
    MIXED(OID_INT4, OID_INT8),
    ALIKE(OID_FLOAT4),
    ALIKE(OID_FLOAT8),
    MIXED(OID_FLOAT4, OID_FLOAT8),
    ALIKE(OID_NAME),
    MIXED(OID_NAME, OID_TEXT),
    ALIKE(OID_BPCHAR),
    ALIKE(OID_CHAR),
    ALIKE(OID_BOOL),
    ALIKE(OID_BYTEA),
    ALIKE(OID_OID),
    ALIKE(OID_NUMERIC),
    ALIKE(OID_UUID),
    ALIKE(OID_DATE),
    ALIKE(OID_TIME),
    ALIKE(OID_TIMESTAMP),
    ALIKE(OID_TIMESTAMPTZ),
    ALIKE(OID_INTERVAL),
    ALIKE(OID_INET),
    ALIKE(OID_JSONB),
    ALIKE(OID_ANYENUM),
    ALIKE(OID_ANYARRAY),
    END_OF_FUNCTIONS,
};

enum {
    OID_POINT = 600,
    OID_ANYRANGE = 3831,
    OID_ANYMULTIRANGE = 4537
};

/* Overloads for types that we lack, which make a call on quoted literals ambiguous on the server. */
static const sql_function rival_functions[] = {
    FUNCTION("trunc", (OID_MACADDR), OID_MACADDR, NULL),
    FUNCTION("get_bit", (OID_BIT, OID_INT4), OID_INT4, NULL),
    FUNCTION("?|", (OID_POINT, OID_POINT), OID_BOOL, NULL),
    FUNCTION("<@", (OID_ANYELEMENT, OID_ANYRANGE), OID_BOOL, NULL),
    FUNCTION("<@", (OID_ANYELEMENT, OID_ANYMULTIRANGE), OID_BOOL, NULL, .since = 14),
    FUNCTION("@>", (OID_ANYRANGE, OID_ANYELEMENT), OID_BOOL, NULL),
    FUNCTION("@>", (OID_ANYMULTIRANGE, OID_ANYELEMENT), OID_BOOL, NULL, .since = 14),
    END_OF_FUNCTIONS,
};

const sql_function *const walsift_function_families[] = {
    walsift_comparison_functions,
    walsift_integer_functions,
    walsift_text_functions,
    walsift_pattern_functions,
    walsift_bytea_functions,
    walsift_numeric_functions,
    walsift_float_functions,
    walsift_time_functions,
    walsift_json_functions,
    walsift_inet_functions,
    walsift_array_functions,
    rival_functions,
    NULL,
};

bool walsift_function_next(function_cursor *previous, const char *name)
{
    const sql_function *row = previous->row ? previous->row + 1 : walsift_function_families[0];
    for (; row; row = walsift_function_families[++previous->family]) {
        for (; row->name; row++) {
            if (row->name[0] == name[0] && strcmp(row->name, name) == 0) {
                previous->row = row;
                return true;
            }
        }
    }
    return false;
}

static const char unstable_names[] =
    "array_sample array_shuffle clock_timestamp current_database current_query current_schema "
    "current_schemas current_setting currval gen_random_uuid inet_client_addr inet_server_addr lastval "
    "nextval now random random_normal set_config setseed setval statement_timestamp timeofday "
    "transaction_timestamp txid_current uuidv4 uuidv7 version";

static const char aggregate_names[] =
    "any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or count every generate_series json_agg "
    "jsonb_agg jsonb_array_elements jsonb_array_elements_text jsonb_each jsonb_each_text "
    "jsonb_object_keys jsonb_path_query max min regexp_matches regexp_split_to_table stddev string_agg "
    "string_to_table sum unnest variance";

static const char lacking_names[] =
    "@? @@ ~<~ ~<=~ ~>~ ~>=~ abbrev acos acosd acosh array_fill array_positions array_replace "
    "array_reverse array_sort array_to_json asin asind asinh atan atan2 atan2d atand atanh bit_count "
    "casefold cbrt convert convert_from convert_to cos cosd cosh cot cotd crc32 crc32c date_add "
    "date_subtract daterange degrees enum_first enum_last enum_range erf erfc exp factorial format gamma "
    "hashint4 hashint8 hashtext hashtextextended int4range int8range isempty json_build_array "
    "json_build_object json_extract_path json_extract_path_text json_strip_nulls jsonb_build_array "
    "jsonb_build_object jsonb_extract_path jsonb_extract_path_text jsonb_insert jsonb_object "
    "jsonb_path_exists jsonb_path_match jsonb_path_query_array jsonb_path_query_first jsonb_pretty "
    "jsonb_set jsonb_set_lax jsonb_strip_nulls lgamma ln log log10 make_interval make_timestamp "
    "make_timestamptz md5 numrange parse_ident pi plainto_tsquery point quote_ident quote_literal "
    "quote_nullable radians regexp_count regexp_instr regexp_match regexp_replace regexp_split_to_array "
    "regexp_substr row_to_json set_bit set_byte sha224 sha256 sha384 sha512 sin sind sinh string_to_array "
    "tan tand tanh to_ascii to_bin to_char to_date to_json to_jsonb to_number to_oct to_tsquery "
    "to_tsvector trim_array tsrange tstzrange unistr uuid_extract_timestamp uuid_extract_version "
    "websearch_to_tsquery width_bucket encode decode";

const char *walsift_function_absence(const char *name)
{
    if (walsift_word_listed(unstable_names, name))
        return ": it is not stable, and a replay must give the same rows; pass the value as a parameter";
    if (strncmp(name, "pg_", 3) == 0)
        return ": it needs the server";
    if (walsift_word_listed(aggregate_names, name))
        return ": a row filter cannot aggregate, or give several rows";
    return walsift_word_listed(lacking_names, name) ? "" : NULL;
}
