/*
 * Values of every type. Input: u8 options, u16 type OID, u32 typmod, and the value's bytes. With TWO_VALUES
 * they are two pieces, which are also compared.
 */
#include "fuzz/events.h"
#include "fuzz/table.h"
#include "types/type.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>

enum {
    VERSION_BITS = 7,
    BINARY = 1 << 3,
    TWO_VALUES = 1 << 4,
    WAL2JSON = 1 << 5
};

typedef struct {
    walsift_value_reader *reader;
    type_context context;
} value_tools;

/* The accessors whose results can be compared as bytes. The others' are checked through printing. */
typedef struct {
    walsift_status statuses[12];
    bool truth;
    int64_t integer;
    double real;
    walsift_uuid uuid;
    walsift_date date;
    int64_t time;
    walsift_time timestamp;
    walsift_interval interval;
    walsift_inet inet;
} accessed;

static const accessed *access_all(walsift_value_reader *r, const walsift_column *column,
                                  const walsift_value *value)
{
    accessed *a = kept_memory(sizeof *a);
    walsift_status *status = a->statuses;
    walsift_error e = { 0 };
    walsift_bytes bytes;
    *status++ = checked(walsift_value_bool(r, column, value, &a->truth, &e), &e);
    *status++ = checked(walsift_value_int64(r, column, value, &a->integer, &e), &e);
    *status++ = checked(walsift_value_double(r, column, value, &a->real, &e), &e);
    *status++ = checked(walsift_value_uuid(r, column, value, &a->uuid, &e), &e);
    *status++ = checked(walsift_value_date(r, column, value, &a->date, &e), &e);
    *status++ = checked(walsift_value_time(r, column, value, &a->time, &e), &e);
    *status++ = checked(walsift_value_timestamp(r, column, value, &a->timestamp, &e), &e);
    *status++ = checked(walsift_value_interval(r, column, value, &a->interval, &e), &e);
    *status++ = checked(walsift_value_inet(r, column, value, &a->inet, &e), &e);
    *status++ = checked(walsift_value_numeric(r, column, value, &bytes, &e), &e);
    *status++ = checked(walsift_value_bytes(r, column, value, &bytes, &e), &e);
    *status = checked(walsift_value_json(r, column, value, &bytes, &e), &e);
    if (isnan(a->real))
        a->real = NAN;
    return a;
}

static void check_elements(const value_tools *tools, const walsift_column *column, const walsift_value *value)
{
    const walsift_array *elements;
    walsift_error error = { 0 };
    if (checked(walsift_value_array(tools->reader, column, value, &elements, &error), &error) != WALSIFT_OK)
        return;
    uint64_t count = elements->dimension_count > 0;
    for (uint32_t i = 0; i < elements->dimension_count; i++)
        count *= (uint64_t)elements->lengths[i];
    REQUIRE(count == elements->count);
    for (uint32_t i = 0; i < elements->count; i++) {
        walsift_bytes text;
        checked(walsift_value_text(tools->reader, elements->element, &elements->values[i], &text, &error),
                &error);
    }
}

/* The C library is the reference for decimal floats: it must read the same value from the text. */
static void check_float(const sql_type *type, walsift_bytes text, double real)
{
    const char *digits = kept_string(text);
    if (strspn(digits, "0123456789+-.eE") != text.size)
        return;
    locale_t numbers = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    REQUIRE(numbers);
    locale_t before = uselocale(numbers);
    REQUIRE_THAT(real == (type->oid == OID_FLOAT4 ? strtof(digits, NULL) : strtod(digits, NULL)), digits);
    uselocale(before);
    freelocale(numbers);
}

/* Before version 15 the server holds intervals of 2^31 hours and more, but cannot print them. */
static bool server_cannot_print(const sql_type *type, const type_context *context)
{
    return (type->element ? type->element : type)->oid == OID_INTERVAL && !server_at_least(context, 15) &&
           strcmp(context->error->sqlstate, "22008") == 0;
}

/* What a type prints, it reads as an equal value, which prints the same. */
static walsift_bytes check_printing(value_tools *tools, const sql_type *type, const datum *value)
{
    walsift_error error = { 0 };
    type_context context = { .arena = tools->context.arena,
                             .error = &error,
                             .server_version = tools->context.server_version };
    walsift_bytes text, again;
    datum read;
    walsift_status status = checked(type->print(value, &text, &context), &error);
    if (status != WALSIFT_OK && server_cannot_print(type, &context))
        return (walsift_bytes){ 0 };
    if (status == WALSIFT_OK) {
        text = kept_copy(text.data, text.size);
        status = type_read_value(type, &(walsift_value){ text.data, (uint32_t)text.size, WALSIFT_VALUE_TEXT },
                                 &read, &context);
    }
    if (status == WALSIFT_OK)
        status = type->print(&read, &again, &context);
    if (status == WALSIFT_ERR_NOMEM)
        return (walsift_bytes){ 0 };
    REQUIRE_THAT(status == WALSIFT_OK, error.message);
    REQUIRE_THAT(same_bytes(text, again), kept_string(text));
    REQUIRE(!type->compare || type->compare(value, &read) == 0);
    REQUIRE(!type->hash || type->hash(value) == type->hash(&read));
    if (type->oid == OID_FLOAT4 || type->oid == OID_FLOAT8)
        check_float(type, text, value->real);
    return text;
}

static bool check_value(value_tools *tools, const sql_type *type, const walsift_column *column,
                        const walsift_value *value, datum *out)
{
    const accessed *direct = access_all(tools->reader, column, value);
    check_elements(tools, column, value);
    if (!type ||
        checked(type_read_value(type, value, out, &tools->context), tools->context.error) != WALSIFT_OK)
        return false;
    if (value->kind == WALSIFT_VALUE_TEXT && (type->oid == OID_FLOAT4 || type->oid == OID_FLOAT8))
        check_float(type, value_bytes(value), out->real);
    walsift_bytes text = check_printing(tools, type, out);
    if (!text.data)
        return false;
    walsift_value printed = { text.data, (uint32_t)text.size, WALSIFT_VALUE_TEXT };
    walsift_bytes results = { (const char *)access_all(tools->reader, column, &printed), sizeof *direct };
    REQUIRE(same_bytes(results, (walsift_bytes){ (const char *)direct, sizeof *direct }));
    return true;
}

static void check_order(const sql_type *type, const datum *a, const datum *b)
{
    int order = type->compare(a, b);
    REQUIRE(THREE_WAY(order, 0) == THREE_WAY(0, type->compare(b, a)));
    REQUIRE(order != 0 || !type->hash || type->hash(a) == type->hash(b));
}

static void check_as_json(const walsift_relation *relation, const walsift_value *value,
                          const walsift_json_options *options)
{
    walsift_event insert = {
        .struct_size = sizeof insert, .kind = WALSIFT_EVENT_INSERT, .relation = relation, .new_values = value
    };
    walsift_json *json;
    walsift_error error;
    REQUIRE_OK(walsift_json_new(options, &json, &error));
    check_json(json, &insert);
    walsift_json_free(json);
}

/* Only these can be far larger than their input. */
static bool holds_numerics(const sql_type *type, bool binary)
{
    const sql_type *scalar = type && type->element ? type->element : type;
    return scalar ? scalar->oid == OID_NUMERIC || scalar->oid == OID_JSONB : binary;
}

void fuzz_values(cursor input)
{
    size_t size = cursor_left(&input);
    uint8_t options = cursor_u8(&input);
    walsift_column definition = { .struct_size = sizeof definition,
                                  .name = "v",
                                  .type_oid = cursor_u16(&input) };
    definition.typmod = (int32_t)cursor_u32(&input);
    walsift_relation_options table = { .struct_size = sizeof table,
                                       .name = "t",
                                       .column_count = 1,
                                       .columns = (const walsift_column *[]){ &definition } };
    const walsift_relation *relation;
    walsift_error error = { 0 };
    REQUIRE_OK(walsift_relation_new(&table, &relation, &error));

    fuzz_memory memory;
    uint32_t version = 130000 + (options & VERSION_BITS) * 10000U;
    walsift_catalog *catalog = table_facts_new(version);
    arena scratch = { .allocator = memory_start(&memory, 0) };
    value_tools tools = { .context = { .arena = &scratch, .error = &error, .server_version = version } };
    walsift_value_reader_options reading = { .struct_size = sizeof reading,
                                             .allocator = scratch.allocator,
                                             .catalog = catalog };
    REQUIRE_OK(walsift_value_reader_new(&reading, &tools.reader, &error));
    walsift_json_options writing = { .struct_size = sizeof writing,
                                     .flags = options & WAL2JSON ? WALSIFT_JSON_WAL2JSON : 0U,
                                     .allocator = scratch.allocator,
                                     .catalog = catalog };

    const sql_type *type = walsift_type_of_column(relation->columns[0], catalog);
    datum values[2];
    size_t valid = 0;
    for (size_t i = 0; i < (options & TWO_VALUES ? 2 : 1); i++) {
        walsift_bytes bytes = options & TWO_VALUES ? take_piece(&input) : take_rest(&input);
        walsift_value value = { bytes.data, (uint32_t)bytes.size,
                                options & BINARY ? WALSIFT_VALUE_BINARY : WALSIFT_VALUE_TEXT };
        check_as_json(relation, &value, &writing);
        valid += check_value(&tools, type, relation->columns[0], &value, &values[i]);
    }
    if (valid == 2 && type->compare)
        check_order(type, &values[0], &values[1]);

    walsift_value_reader_free(tools.reader);
    walsift_arena_free(&scratch);
    walsift_catalog_free(catalog);
    walsift_relation_release(relation);
    memory_finish(&memory, holds_numerics(type, options & BINARY) ? ANY_SIZE : size);
}
