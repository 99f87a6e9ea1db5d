#include "output/type_name.h"

#include "types/scan.h"
#include "types/type.h"

enum {
    OID_BOX = 603,
    MOST_DOMAINS = 100
};

typedef struct {
    uint16_t oid;
    uint16_t array_oid; /* 0 if it has none, or none with a fixed OID. */
    const char *name;
    const char *sql_name; /* NULL if it is the same. */
} builtin_type;

/* Every type that a column can have and that the stream names by its OID alone. */
static const builtin_type builtin_types[] = {
    { 16, 1000, "bool", "boolean" },
    { 17, 1001, "bytea", NULL },
    { 18, 1002, "char", NULL },
    { 19, 1003, "name", NULL },
    { 20, 1016, "int8", "bigint" },
    { 21, 1005, "int2", "smallint" },
    { 22, 1006, "int2vector", NULL },
    { 23, 1007, "int4", "integer" },
    { 24, 1008, "regproc", NULL },
    { 25, 1009, "text", NULL },
    { 26, 1028, "oid", NULL },
    { 27, 1010, "tid", NULL },
    { 28, 1011, "xid", NULL },
    { 29, 1012, "cid", NULL },
    { 30, 1013, "oidvector", NULL },
    { 71, 210, "pg_type", NULL },
    { 75, 270, "pg_attribute", NULL },
    { 81, 272, "pg_proc", NULL },
    { 83, 273, "pg_class", NULL },
    { 114, 199, "json", NULL },
    { 142, 143, "xml", NULL },
    { 194, 0, "pg_node_tree", NULL },
    { 600, 1017, "point", NULL },
    { 601, 1018, "lseg", NULL },
    { 602, 1019, "path", NULL },
    { 603, 1020, "box", NULL },
    { 604, 1027, "polygon", NULL },
    { 628, 629, "line", NULL },
    { 650, 651, "cidr", NULL },
    { 700, 1021, "float4", "real" },
    { 701, 1022, "float8", "double precision" },
    { 718, 719, "circle", NULL },
    { 774, 775, "macaddr8", NULL },
    { 790, 791, "money", NULL },
    { 829, 1040, "macaddr", NULL },
    { 869, 1041, "inet", NULL },
    { 1033, 1034, "aclitem", NULL },
    { 1042, 1014, "bpchar", NULL },
    { 1043, 1015, "varchar", "character varying" },
    { 1082, 1182, "date", NULL },
    { 1083, 1183, "time", "time without time zone" },
    { 1114, 1115, "timestamp", "timestamp without time zone" },
    { 1184, 1185, "timestamptz", "timestamp with time zone" },
    { 1186, 1187, "interval", NULL },
    { 1248, 0, "pg_database", NULL },
    { 1266, 1270, "timetz", "time with time zone" },
    { 1560, 1561, "bit", NULL },
    { 1562, 1563, "varbit", "bit varying" },
    { 1700, 1231, "numeric", NULL },
    { 1790, 2201, "refcursor", NULL },
    { 2202, 2207, "regprocedure", NULL },
    { 2203, 2208, "regoper", NULL },
    { 2204, 2209, "regoperator", NULL },
    { 2205, 2210, "regclass", NULL },
    { 2206, 2211, "regtype", NULL },
    { 2842, 0, "pg_authid", NULL },
    { 2843, 0, "pg_auth_members", NULL },
    { 2950, 2951, "uuid", NULL },
    { 2970, 2949, "txid_snapshot", NULL },
    { 3220, 3221, "pg_lsn", NULL },
    { 3361, 0, "pg_ndistinct", NULL },
    { 3402, 0, "pg_dependencies", NULL },
    { 3614, 3643, "tsvector", NULL },
    { 3615, 3645, "tsquery", NULL },
    { 3642, 3644, "gtsvector", NULL },
    { 3734, 3735, "regconfig", NULL },
    { 3769, 3770, "regdictionary", NULL },
    { 3802, 3807, "jsonb", NULL },
    { 3904, 3905, "int4range", NULL },
    { 3906, 3907, "numrange", NULL },
    { 3908, 3909, "tsrange", NULL },
    { 3910, 3911, "tstzrange", NULL },
    { 3912, 3913, "daterange", NULL },
    { 3926, 3927, "int8range", NULL },
    { 4066, 0, "pg_shseclabel", NULL },
    { 4072, 4073, "jsonpath", NULL },
    { 4089, 4090, "regnamespace", NULL },
    { 4096, 4097, "regrole", NULL },
    { 4191, 4192, "regcollation", NULL },
    { 4451, 6150, "int4multirange", NULL },
    { 4532, 6151, "nummultirange", NULL },
    { 4533, 6152, "tsmultirange", NULL },
    { 4534, 6153, "tstzmultirange", NULL },
    { 4535, 6155, "datemultirange", NULL },
    { 4536, 6157, "int8multirange", NULL },
    { 4600, 0, "pg_brin_bloom_summary", NULL },
    { 4601, 0, "pg_brin_minmax_multi_summary", NULL },
    { 5017, 0, "pg_mcv_list", NULL },
    { 5038, 5039, "pg_snapshot", NULL },
    { 5069, 271, "xid8", NULL },
    { 6101, 0, "pg_subscription", NULL },
};

/* The words that need quotes to be a type's name, each between spaces. */
static const char keywords[] =
    " all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean "
    "both case cast char character check coalesce collate collation column concurrently constraint create "
    "cross current_catalog current_date current_role current_schema current_time current_timestamp "
    "current_user dec decimal default deferrable desc distinct do else end except exists extract false "
    "fetch float for foreign freeze from full grant greatest group grouping having ilike in initially "
    "inner inout int integer intersect interval into is isnull join lateral leading least left like limit "
    "localtime localtimestamp national natural nchar none normalize not notnull null nullif numeric "
    "offset on only or order out outer overlaps overlay placing position precision primary real "
    "references returning right row select session_user setof similar smallint some substring symmetric "
    "table tablesample then time timestamp to trailing treat trim true union unique user using values "
    "varchar variadic verbose when where window with xmlattributes xmlconcat xmlelement xmlexists "
    "xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable ";

static const builtin_type *builtin_by_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(builtin_types); i++)
        if (strcmp(builtin_types[i].name, name) == 0)
            return &builtin_types[i];
    return NULL;
}

static const builtin_type *builtin_by_either_oid(uint32_t oid)
{
    for (size_t i = 0; oid && i < COUNT_OF(builtin_types); i++)
        if (builtin_types[i].oid == oid || builtin_types[i].array_oid == oid)
            return &builtin_types[i];
    return NULL;
}

/* The facts of a column's type, or of the type under its domains. */
static const walsift_type_facts *base_type_facts(const walsift_catalog *catalog, uint32_t oid)
{
    const walsift_type_facts *facts = walsift_catalog_get_type(catalog, oid);
    for (int depth = 0; facts && facts->kind == WALSIFT_TYPE_DOMAIN; depth++)
        facts = depth < MOST_DOMAINS ? walsift_catalog_get_type(catalog, facts->base_oid) : NULL;
    return facts;
}

column_type walsift_json_column_type(const walsift_column *column, const walsift_catalog *catalog)
{
    column_type type = { .schema = column->type_schema, .name = column->type_name };
    if (!type.name) {
        const builtin_type *builtin = builtin_by_either_oid(column->type_oid);
        type.is_array = builtin && builtin->array_oid == column->type_oid;
        type.builtin_oid = builtin ? builtin->oid : 0;
        return type;
    }

    /* The server names an array after its element, with an underscore. The facts know the exceptions. */
    const walsift_type_facts *facts = base_type_facts(catalog, column->type_oid);
    type.has_facts = facts != NULL;
    type.is_array = facts ? facts->kind == WALSIFT_TYPE_ARRAY : type.name[0] == '_' && type.name[1];
    if (type.is_array) {
        const walsift_type_facts *element = facts ? walsift_catalog_get_type(catalog, facts->base_oid) : NULL;
        type.name = element ? element->name : type.name + (type.name[0] == '_');
    }
    if (strcmp(type.schema, "pg_catalog") == 0) {
        const builtin_type *builtin = builtin_by_name(type.name);
        type.builtin_oid = builtin ? builtin->oid : 0;
    }
    return type;
}

uint32_t walsift_json_builtin_oid(const column_type *type)
{
    const builtin_type *builtin = builtin_by_either_oid(type->builtin_oid);
    return !builtin ? 0 : type->is_array ? builtin->array_oid : builtin->oid;
}

static void follow_facts(value_type *out, const walsift_catalog *catalog, uint32_t oid)
{
    for (int depth = 0; (out->facts = walsift_catalog_get_type(catalog, oid)) != NULL; depth++) {
        bool is_domain = out->facts->kind == WALSIFT_TYPE_DOMAIN;
        if (depth == MOST_DOMAINS || (!is_domain && out->facts->kind != WALSIFT_TYPE_ARRAY)) {
            out->extension_name = out->facts->kind == WALSIFT_TYPE_OTHER ? out->facts->name : "";
            return;
        }
        if (out->is_array && !is_domain)
            out->inner_arrays++;
        out->is_array |= !is_domain;
        out->typmod = is_domain && out->typmod < 0 ? out->facts->base_typmod : out->typmod;
        oid = out->facts->base_oid;
    }
    const builtin_type *builtin = builtin_by_either_oid(oid);
    if (builtin) {
        out->builtin_oid = builtin->oid;
        if (out->is_array && builtin->oid != oid)
            out->inner_arrays++;
        out->is_array |= builtin->oid != oid;
    }
}

value_type walsift_json_value_type(const walsift_column *column, const walsift_catalog *catalog)
{
    value_type out = { .typmod = column->typmod, .extension_name = "" };
    if (walsift_catalog_get_type(catalog, column->type_oid)) {
        follow_facts(&out, catalog, column->type_oid);
    } else {
        column_type type = walsift_json_column_type(column, NULL);
        out.builtin_oid = type.builtin_oid;
        out.is_array = type.is_array;
        out.extension_name = type.name && !type.builtin_oid ? type.name : "";
    }
    bool is_postgis =
        strcmp(out.extension_name, "geometry") == 0 || strcmp(out.extension_name, "geography") == 0;
    out.delimiter = (char)(out.builtin_oid == OID_BOX ? ';' : is_postgis ? ':' : ',');
    return out;
}

static void add_number(buffer *out, int64_t value)
{
    char digits[24];
    buffer_add(out, digits, (size_t)(put_integer(digits, value) - digits));
}

static void add_in_parentheses(buffer *out, int64_t value)
{
    buffer_add_text(out, "(");
    add_number(out, value);
    buffer_add_text(out, ")");
}

/* The precision is in the upper half, and the scale in 11 bits with a sign. */
static void add_numeric_modifier(buffer *out, int32_t packed)
{
    int32_t scale = packed & 0x7FF;
    buffer_add_text(out, "(");
    add_number(out, packed >> 16);
    buffer_add_text(out, ",");
    add_number(out, scale < 0x400 ? scale : scale - 0x800);
    buffer_add_text(out, ")");
}

/* The upper half has a bit for each field, and the lower the precision. All ones means unrestricted. */
static void add_interval_modifier(buffer *out, int32_t typmod)
{
    static const struct {
        int32_t bit;
        const char *name;
    } fields[] = { { 2, "year" },  { 1, "month" },   { 3, "day" },
                   { 10, "hour" }, { 11, "minute" }, { 12, "second" } };
    int32_t mask = typmod >> 16;
    const char *first = NULL;
    const char *last = NULL;
    for (size_t i = 0; mask != 0x7FFF && i < COUNT_OF(fields); i++) {
        if (mask >> fields[i].bit & 1) {
            last = fields[i].name;
            first = first ? first : last;
        }
    }
    if (first) {
        buffer_add_text(out, " ");
        buffer_add_text(out, first);
    }
    if (last != first) {
        buffer_add_text(out, " to ");
        buffer_add_text(out, last);
    }
    if ((typmod & 0xFFFF) != 0xFFFF)
        add_in_parentheses(out, typmod & 0xFFFF);
}

static void add_modified_name(buffer *out, uint32_t oid, const char *name, int32_t typmod)
{
    /* The precision of a time comes before its "with time zone". Lengths count a value's 4-byte header. */
    const char *zone = strstr(name, " with");
    size_t before_zone = zone ? (size_t)(zone - name) : strlen(name);
    if (oid == OID_BPCHAR)
        buffer_add_text(out, "character");
    else
        buffer_add(out, name, before_zone);

    if (oid == OID_INTERVAL)
        add_interval_modifier(out, typmod);
    else if (oid == OID_NUMERIC && typmod >= 4)
        add_numeric_modifier(out, typmod - 4);
    else if ((oid == OID_BPCHAR || oid == OID_VARCHAR) && typmod > 4)
        add_in_parentheses(out, typmod - 4);
    else if (zone || oid == OID_BIT || oid == OID_VARBIT)
        add_in_parentheses(out, typmod);
    buffer_add_text(out, name + before_zone);
}

static void add_quoted(buffer *out, const char *name)
{
    buffer_add_text(out, "\"");
    for (; *name; name++)
        buffer_add(out, *name == '"' ? "\"\"" : name, *name == '"' ? 2 : 1);
    buffer_add_text(out, "\"");
}

/* wal2json takes the quotes around a whole name for those of the JSON string, so they do not show. */
static void add_builtin_name(buffer *out, const builtin_type *type, int32_t typmod, bool is_array)
{
    const char *name = type->sql_name ? type->sql_name : type->name;
    if (typmod >= 0)
        add_modified_name(out, type->oid, name, typmod);
    else if (is_array && (type->oid == OID_CHAR || type->oid == OID_BIT))
        add_quoted(out, name);
    else
        buffer_add_text(out, name);
}

static bool needs_quotes(const char *name)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    if (size == 0 || name[size] || ascii_is_digit(name[0]))
        return true;
    for (const char *at = strstr(keywords, name); at; at = strstr(at + 1, name))
        if (at[-1] == ' ' && at[size] == ' ')
            return true;
    return false;
}

static void add_identifier(buffer *out, const char *name)
{
    if (needs_quotes(name))
        add_quoted(out, name);
    else
        buffer_add_text(out, name);
}

/* Without its schema where the default search path would find it. */
static void add_user_name(buffer *out, const column_type *type)
{
    bool visible =
        strcmp(type->schema, "pg_catalog") == 0 ||
        (strcmp(type->schema, "public") == 0 && !type->names_public && !builtin_by_name(type->name));
    if (!visible) {
        add_identifier(out, type->schema);
        buffer_add_text(out, ".");
    }
    if (visible && !type->is_array)
        buffer_add_text(out, type->name);
    else
        add_identifier(out, type->name);
}

void walsift_json_add_type_name(buffer *out, const walsift_column *column, const column_type *type)
{
    const builtin_type *builtin = builtin_by_either_oid(type->builtin_oid);
    if (builtin)
        add_builtin_name(out, builtin, column->typmod, type->is_array);
    else if (type->name)
        add_user_name(out, type);
    else
        add_number(out, column->type_oid);
    if (type->is_array)
        buffer_add_text(out, "[]");
}

void walsift_json_add_catalog_name(buffer *out, const walsift_column *column, const column_type *type)
{
    const builtin_type *builtin = builtin_by_either_oid(type->builtin_oid);
    if (column->type_name) {
        buffer_add_text(out, column->type_name);
    } else if (builtin) {
        buffer_add_text(out, type->is_array ? "_" : "");
        buffer_add_text(out, builtin->name);
    } else {
        add_number(out, column->type_oid);
    }
}
