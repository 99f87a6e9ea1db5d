#include "output/debezium/mappings.h"

#include "output/debezium/records.h"
#include "types/datetime.h"

#include <inttypes.h>

#define PLACEHOLDER "__debezium_unavailable_value"
/* The name-based UUID, of version 3, that Java makes of it. */
#define PLACEHOLDER_UUID "b68a35a7-17ad-35b3-af2a-ae46edb4545a"

#define NAME(name) SCHEMA_NAME("io.debezium." name, 1)
#define DOC(text) ",\"doc\":\"" text "\""
#define FIELDS(list) ",\"fields\":[" list "]"
#define ITEMS(type) ",\"items\":{\"type\":\"" type "\",\"optional\":false}"
#define MAP(keys, values, optional, name)                                                                    \
    "{\"type\":\"map\",\"keys\":{\"type\":\"" keys "\",\"optional\":false},\"values\":{\"type\":\"" values   \
    "\",\"optional\":false},\"optional\":" #optional ",\"field\":\"" name "\"}"
#define DOUBLE(name) SCHEMA_FIELD("double", false, name)
#define SRID SCHEMA_FIELD("int32", true, "srid")
#define WKB SCHEMA_FIELD("bytes", false, "wkb") "," SRID
#define POINT_FIELDS FIELDS(DOUBLE("x") "," DOUBLE("y") "," SCHEMA_FIELD("bytes", true, "wkb") "," SRID)
#define POINT_NAME NAME("data.geometry.Point") DOC("Geometry (POINT)")
#define CENTER "{\"type\":\"struct\"" POINT_FIELDS ",\"optional\":false" POINT_NAME ",\"field\":\"center\"}"
#define GEOMETRY_FIELDS FIELDS(WKB "," MAP("string", "string", true, "extensions"))
#define GEOMETRY_NAME SCHEMA_NAME("io.debezium.data.geometry.Geometry", 2) DOC("Geometry")
#define EMPTY_COLLECTION "010700000000000000"
#define EPOCH "1970-01-01"

#define SIMPLE(type, annotations, convert, filler, generated, style)                                         \
    {                                                                                                        \
        type, "", annotations, walsift_convert_##convert, filler, generated, STYLE_##style                   \
    }
#define STRING(annotations, generated) SIMPLE("string", annotations, string, "", generated, STRING)
#define TIME(type, name, convert, zero) SIMPLE(type, NAME("time." name), convert, zero, zero, CONVERTED)
#define COMPOUND(type, contents, annotations, convert, filler)                                               \
    {                                                                                                        \
        type, contents, annotations, walsift_convert_##convert, filler, NULL, STYLE_CONVERTED                \
    }
#define GEOMETRY(convert, filler) COMPOUND("struct", GEOMETRY_FIELDS, GEOMETRY_NAME, convert, filler)

enum {
    OID_XML = 142,
    OID_POINT = 600,
    OID_LSEG = 601,
    OID_PATH = 602,
    OID_BOX = 603,
    OID_POLYGON = 604,
    OID_LINE = 628,
    OID_CIRCLE = 718,
    OID_TSVECTOR = 3614,
    TYPMOD_OFFSET = 4
};

static const mapping text_mapping = STRING("", ""), other_mapping = STRING("", NULL),
                     json_mapping = STRING(NAME("data.Json"), "{}"),
                     enum_mapping = STRING(NAME("data.Enum"), ""),
                     uuid_mapping = STRING(NAME("data.Uuid"), "00000000-0000-0000-0000-000000000000");
static const mapping int64_mapping = SIMPLE("int64", "", integer, "0", "0", NUMBER);
static const mapping double_mapping = SIMPLE("double", "", float, "0", "0", FLOAT);
static const mapping bytea_mapping = SIMPLE("bytes", "", bytea, "", NULL, CONVERTED);
static const mapping bit_mapping = SIMPLE("boolean", "", bit, "0", "0", CONVERTED);
static const mapping bits_mapping = SIMPLE("bytes", NAME("data.Bits"), bits, "", "", CONVERTED);
static const mapping millis_of_day_mapping = TIME("int32", "Time", millis_of_day, "00:00");
static const mapping millis_mapping = TIME("int64", "Timestamp", millis, EPOCH);
static const mapping decimal_mapping =
    SIMPLE("bytes", SCHEMA_NAME("org.apache.kafka.connect.data.Decimal", 1), decimal, "0", "0", DECIMAL);
static const mapping decimal_string_mapping = SIMPLE("string", "", decimal_string, "0", "0", CONVERTED);
static const mapping variable_decimal_mapping = COMPOUND(
    "struct", FIELDS(SCHEMA_FIELD("int32", false, "scale") "," SCHEMA_FIELD("bytes", false, "value")),
    NAME("data.VariableScaleDecimal") DOC("Variable scaled decimal"), variable_decimal, "0");
static const mapping hstore_mapping = SIMPLE("string", NAME("data.Json"), hstore, "", NULL, CONVERTED);

/* A built-in type by its OID, or an extension's by its name. */
static const struct {
    uint32_t oid;
    const char *name;
    const mapping *mapping;
} mappings[] = {
#define OWN(...) &(const mapping)__VA_ARGS__
    { OID_TEXT, NULL, &text_mapping },
    { OID_VARCHAR, NULL, &text_mapping },
    { OID_BPCHAR, NULL, &text_mapping },
    { OID_JSON, NULL, &json_mapping },
    { OID_JSONB, NULL, &json_mapping },
    { OID_UUID, NULL, &uuid_mapping },
    { OID_XML, NULL, OWN(STRING(NAME("data.Xml"), "")) },
    { OID_TSVECTOR, NULL, OWN(STRING(NAME("data.Tsvector"), NULL)) },
    { OID_BOOL, NULL, OWN(SIMPLE("boolean", "", boolean, "f", "f", BOOLEAN)) },
    { OID_INT2, NULL, OWN(SIMPLE("int16", "", integer, "0", "0", NUMBER)) },
    { OID_INT4, NULL, OWN(SIMPLE("int32", "", integer, "0", "0", NUMBER)) },
    { OID_INT8, NULL, &int64_mapping },
    { OID_OID, NULL, &int64_mapping },
    { OID_FLOAT4, NULL, OWN(SIMPLE("float", "", float, "0", "0", FLOAT)) },
    { OID_FLOAT8, NULL, &double_mapping },
    { OID_BYTEA, NULL, &bytea_mapping },
    { OID_DATE, NULL, OWN(TIME("int32", "Date", date, EPOCH)) },
    { OID_TIME, NULL, OWN(TIME("int64", "MicroTime", micros_of_day, "00:00")) },
    { OID_TIMESTAMP, NULL, OWN(TIME("int64", "MicroTimestamp", micros, EPOCH)) },
    { OID_INTERVAL, NULL, OWN(TIME("int64", "MicroDuration", interval, "00:00")) },
    { OID_TIMETZ, NULL,
      OWN(SIMPLE("string", NAME("time.ZonedTime"), zoned_time, "00:00+00", NULL, CONVERTED)) },
    { OID_TIMESTAMPTZ, NULL,
      OWN(SIMPLE("string", NAME("time.ZonedTimestamp"), zoned_timestamp, EPOCH, EPOCH, ZONED_TIMESTAMP)) },
    { OID_POINT, NULL, OWN(COMPOUND("struct", POINT_FIELDS, POINT_NAME, point, "(0,0)")) },
    { OID_BOX, NULL, OWN(GEOMETRY(box, "(0,0),(1,1)")) },
    { OID_LSEG, NULL, OWN(GEOMETRY(segment, "[(0,0),(1,0)]")) },
    { OID_PATH, NULL, OWN(GEOMETRY(path, "[(0,0),(1,0)]")) },
    { OID_POLYGON, NULL, OWN(GEOMETRY(polygon, "((0,0),(1,0),(0,1))")) },
    { OID_CIRCLE, NULL,
      OWN(COMPOUND("struct", FIELDS(CENTER "," DOUBLE("radius")),
                   NAME("data.geometry.Circle") DOC("Geometry (CIRCLE)"), circle, "<(0,0),0>")) },
    { OID_LINE, NULL,
      OWN(COMPOUND("struct", FIELDS(DOUBLE("a") "," DOUBLE("b") "," DOUBLE("c")),
                   NAME("data.geometry.Line") DOC("Geometry (LINE)"), line, "{0,1,0}")) },
    { 0, "hstore", &hstore_mapping },
    { 0, "ltree", OWN(STRING(NAME("data.Ltree"), NULL)) },
    { 0, "geometry", OWN(GEOMETRY(geometry, EMPTY_COLLECTION)) },
    { 0, "geography",
      OWN(COMPOUND("struct", FIELDS(WKB), NAME("data.geometry.Geography") DOC("Geography"), geography,
                   EMPTY_COLLECTION)) },
    { 0, "vector", OWN(COMPOUND("array", ITEMS("double"), NAME("data.DoubleVector"), vector, "[]")) },
    { 0, "halfvec", OWN(COMPOUND("array", ITEMS("float"), NAME("data.FloatVector"), vector, "[]")) },
    { 0, "sparsevec",
      OWN(COMPOUND(
          "struct",
          FIELDS(SCHEMA_FIELD("int16", false, "dimensions") "," MAP("int16", "double", false, "vector")),
          NAME("data.SparseDoubleVector") DOC("Sparse double vector"), sparse_vector, "{}/0")) },
};

static const mapping *find_mapping(const value_type *type)
{
    for (size_t i = 0; i < COUNT_OF(mappings); i++) {
        if (mappings[i].name ? strcmp(mappings[i].name, type->extension_name) == 0
                             : mappings[i].oid == type->builtin_oid)
            return mappings[i].mapping;
    }
    return type->facts && type->facts->kind == WALSIFT_TYPE_ENUM ? &enum_mapping : &other_mapping;
}

/* The sample has a 0 for each decimal. */
static int32_t money_scale(const walsift_catalog *catalog)
{
    const walsift_database_facts *database = walsift_catalog_get_database(catalog);
    if (!database || !database->money_sample)
        return 2;
    const char *decimals = strchr(database->money_sample, '0');
    return decimals ? (int32_t)strspn(decimals, "0") : 0;
}

static void map_decimal(const walsift_json *json, const value_type *type, mapped_type *out)
{
    out->is_money = type->builtin_oid == OID_MONEY;
    if (out->is_money) {
        out->scale = money_scale(json->catalog);
    } else if (type->typmod >= TYPMOD_OFFSET) {
        out->precision = (type->typmod - TYPMOD_OFFSET) >> 16;
        out->scale = (((type->typmod - TYPMOD_OFFSET) & 0x7FF) ^ 0x400) - 0x400;
    }
    uint32_t mode = json->debezium->decimals;
    out->mapping = mode == WALSIFT_DECIMALS_DOUBLE   ? &double_mapping
                   : mode == WALSIFT_DECIMALS_STRING ? &decimal_string_mapping
                   : out->is_money || out->precision ? &decimal_mapping
                                                     : &variable_decimal_mapping;
}

mapped_type walsift_debezium_map_type(const walsift_json *json, const value_type *type)
{
    mapped_type out = { .mapping = find_mapping(type),
                        .is_array = type->is_array,
                        .inner_arrays = type->inner_arrays,
                        .delimiter = type->delimiter };
    uint32_t oid = type->builtin_oid;
    bool has_millis = type->typmod >= 0 && type->typmod <= 3;
    if (oid == OID_BOX && type->is_array) {
        out = (mapped_type){ .mapping = &other_mapping };
    } else if (oid == OID_NUMERIC || oid == OID_MONEY) {
        map_decimal(json, type, &out);
    } else if (oid == OID_BIT || oid == OID_VARBIT) {
        out.precision = type->typmod > 0 ? type->typmod : INT32_MAX;
        out.mapping = out.precision == 1 ? &bit_mapping : &bits_mapping;
    } else if (oid == OID_TIMESTAMPTZ) {
        out.scale = type->typmod >= 0 && type->typmod < FRACTION_DIGITS ? type->typmod : FRACTION_DIGITS;
    } else if (has_millis && (oid == OID_TIME || oid == OID_TIMESTAMP)) {
        out.mapping = oid == OID_TIME ? &millis_of_day_mapping : &millis_mapping;
    }
    return out;
}

bool walsift_debezium_add_parameters(walsift_json *json, buffer *out, const mapped_type *mapped,
                                     const value_type *type)
{
    if (mapped->mapping == &bits_mapping)
        walsift_buffer_format(out, ",\"parameters\":{\"length\":\"%" PRId32 "\"}", mapped->precision);
    if (mapped->mapping == &decimal_mapping) {
        walsift_buffer_format(out, ",\"parameters\":{\"scale\":\"%" PRId32 "\"", mapped->scale);
        if (!mapped->is_money)
            walsift_buffer_format(out, ",\"connect.decimal.precision\":\"%" PRId32 "\"", mapped->precision);
        buffer_add_text(out, "}");
    }
    if (mapped->mapping != &enum_mapping)
        return true;
    buffer_clear(&json->spare);
    for (uint32_t i = 0; i < type->facts->label_count; i++) {
        buffer_add_text(&json->spare, i ? "," : "");
        buffer_add_text(&json->spare, type->facts->labels[i]);
    }
    buffer_add_text(out, ",\"parameters\":{\"allowed\":");
    bool is_utf8 = walsift_json_add_string(out, json->escape, buffer_bytes(&json->spare));
    buffer_add_text(out, "}");
    out->failed |= json->spare.failed;
    return is_utf8;
}

static bool add_scalar(value_writer *w, const mapped_type *type, walsift_bytes text)
{
    return type->is_money ? walsift_convert_money(w, text, type->mapping->convert)
                          : type->mapping->convert(w, text);
}

/* Its arrays have one dimension. */
static bool add_array(value_writer *w, const mapped_type *type, walsift_bytes text, int inner_arrays)
{
    if (type->delimiter != ',') {
        char *copy = walsift_convert_alloc(w, text.size);
        if (!copy)
            return false;
        for (size_t i = 0; i < text.size; i++)
            copy[i] = (char)(text.data[i] == type->delimiter ? ',' : text.data[i]);
        text.data = copy;
    }
    datum value;
    if (!walsift_convert_read(w, OID_TEXT_ARRAY, text, &value) || value.array->dimension_count > 1)
        return false;
    buffer_add_text(w->out, "[");
    for (uint32_t i = 0; i < value.array->count; i++) {
        buffer_add_text(w->out, i ? "," : "");
        if (value.array->nulls[i])
            buffer_add_text(w->out, "null");
        else if (inner_arrays ? !add_array(w, type, value.array->items[i].bytes, inner_arrays - 1)
                              : !add_scalar(w, type, value.array->items[i].bytes))
            return false;
    }
    buffer_add_text(w->out, "]");
    return true;
}

bool walsift_debezium_add_value(walsift_json *json, buffer *out, const mapped_type *type, walsift_bytes text)
{
    value_writer w = { json, out, type->scale };
    size_t start = out->size;
    bool fits = type->is_array ? add_array(&w, type, text, type->inner_arrays) : add_scalar(&w, type, text);
    out->size = fits ? out->size : start;
    return fits;
}

bool walsift_debezium_add_filler(walsift_json *json, buffer *out, const mapped_type *type)
{
    mapped_type plain = { .mapping = type->mapping, .is_array = type->is_array, .delimiter = ',' };
    return walsift_debezium_add_value(json, out, &plain,
                                      bytes_of(type->is_array ? "{}" : type->mapping->filler));
}

static bool is_in_identifier(char c)
{
    return ascii_is_letter(c) || ascii_is_digit(c) || c == '_' || c == '.';
}

/* The text of a literal such as 'it''s'::text, in the writer's spare buffer. False for a longer expression.
 */
static bool read_literal(walsift_json *json, const char *quote, walsift_bytes *out)
{
    const char *at = quote + 1;
    buffer_clear(&json->spare);
    for (; *at && (*at != '\'' || at[1] == '\''); at += *at == '\'' ? 2 : 1)
        buffer_add(&json->spare, at, 1);
    *out = buffer_bytes(&json->spare);
    return *at && !strchr(at + 1, '\'');
}

/* pg_get_expr() hides the cast that rounds or pads a constant to the column's modifier. */
static bool add_constant(walsift_json *json, buffer *out, const mapped_type *mapped,
                         const value_type *declared, walsift_bytes text)
{
    const sql_type *type = declared->typmod >= 0 ? walsift_type_by_oid(declared->builtin_oid) : NULL;
    if (type && type->apply_typmod) {
        type_context context = { .arena = &json->scratch };
        datum value;
        walsift_status status = type_read_text(type, text, &value, &context);
        if (status == WALSIFT_OK)
            status = type->apply_typmod(&value, declared->typmod, &context);
        if (status == WALSIFT_OK)
            status = type->print(&value, &text, &context);
        out->failed |= status == WALSIFT_ERR_NOMEM;
        if (status != WALSIFT_OK)
            return false;
    }
    return walsift_debezium_add_value(json, out, mapped, text);
}

/* pg_get_expr() puts parentheses around an operator or a cast of anything but a literal. */
bool walsift_debezium_add_default(walsift_json *json, buffer *out, const mapped_type *type,
                                  const value_type *declared, const char *expression)
{
    if (!expression || !type->mapping->generated || type->is_array || type->is_money)
        return false;
    scanner s = scan_over(bytes_of(expression));
    walsift_bytes text = scan_while(&s, is_in_identifier);
    if (expression[0] == '\'') {
        bool is_literal = read_literal(json, expression, &text);
        out->failed |= json->spare.failed;
        return is_literal && add_constant(json, out, type, declared, text);
    }
    bool is_constant = scan_done(&s) && (walsift_json_is_number(text) || bytes_spell(text, "true") ||
                                         bytes_spell(text, "false"));
    bool is_call = text.size > 0 && !is_constant && (scan_done(&s) || scan_peek(&s) == '(');
    return is_constant
               ? add_constant(json, out, type, declared, text)
               : is_call && walsift_debezium_add_value(json, out, type, bytes_of(type->mapping->generated));
}

bool walsift_debezium_add_placeholder(buffer *out, const mapped_type *type)
{
    const mapping *m = type->mapping;
    bool is_string = strcmp(m->type, "string") == 0, is_bytes = m == &bytea_mapping || m == &bits_mapping;
    bool is_number = m->convert == walsift_convert_float || strncmp(m->type, "int", strlen("int")) == 0;
    bool fits = is_string || is_bytes || (is_number && type->is_array), in_list = fits && type->is_array;
    for (int i = 0; in_list && i <= type->inner_arrays; i++)
        buffer_add_text(out, "[");
    if (is_number && fits) {
        for (size_t i = 0; i < strlen(PLACEHOLDER); i++)
            walsift_buffer_format(out, "%s%d%s", i ? "," : "", PLACEHOLDER[i],
                                  m->style == STYLE_FLOAT ? ".0" : "");
    } else if (is_bytes) {
        walsift_convert_add_base64(out, PLACEHOLDER, strlen(PLACEHOLDER));
    } else {
        buffer_add_text(out, m == &hstore_mapping ? "\"{\\\"" PLACEHOLDER "\\\":\\\"" PLACEHOLDER "\\\"}\""
                             : m == &uuid_mapping ? "\"" PLACEHOLDER_UUID "\""
                                                  : "\"" PLACEHOLDER "\"");
    }
    for (int i = 0; in_list && i <= type->inner_arrays; i++)
        buffer_add_text(out, "]");
    return fits;
}
