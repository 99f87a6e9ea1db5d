/* The public accessors. */
#include <walsift/value.h>

#include "base/options.h"
#include "types/datetime.h"
#include "types/float_types.h"
#include "types/inet.h"

struct walsift_value_reader {
    walsift_allocator allocator;
    arena results;
    const walsift_catalog *catalog;
};

/* One call of an accessor. */
typedef struct {
    const walsift_catalog *catalog;
    const walsift_column *column;
    const walsift_value *value;
    type_context context;
    const sql_type *type;
    datum result;
} request;

walsift_status walsift_value_reader_new(const walsift_value_reader_options *options,
                                        walsift_value_reader **out, walsift_error *error)
{
    walsift_value_reader_options given;
    *out = NULL;
    TRY(walsift_options_load(&given, sizeof given, options, error));
    TRY(walsift_options_check_flags(given.flags, 0, error));
    walsift_allocator allocator = allocator_or_default(given.allocator);
    walsift_value_reader *reader = walsift_alloc(&allocator, sizeof *reader);
    if (!reader)
        return FAIL_NOMEM(error);
    *reader = (walsift_value_reader){ allocator, { .allocator = &reader->allocator }, given.catalog };
    *out = reader;
    return WALSIFT_OK;
}

void walsift_value_reader_free(walsift_value_reader *reader)
{
    if (!reader)
        return;
    walsift_arena_free(&reader->results);
    walsift_dealloc(&reader->allocator, reader);
}

void walsift_value_reader_reset(walsift_value_reader *reader)
{
    walsift_arena_reset(&reader->results);
}

uint32_t walsift_value_type(const walsift_value_reader *reader, const walsift_column *column)
{
    const sql_type *type = walsift_type_of_column(column, reader->catalog);
    return type ? type->oid : 0;
}

static request request_for(walsift_value_reader *reader, const walsift_column *column,
                           const walsift_value *value, walsift_error *error)
{
    const walsift_database_facts *database = walsift_catalog_get_database(reader->catalog);
    return (request){ .catalog = reader->catalog,
                      .column = column,
                      .value = value,
                      .context = { .arena = &reader->results,
                                   .error = error,
                                   .server_version = database ? database->server_version : 0 } };
}

static walsift_status name_column(const request *r, walsift_status status)
{
    if (UNLIKELY(status < 0))
        walsift_error_prefix(r->context.error, "column \"%s\": ", r->column->name);
    return status;
}

static walsift_status fail_wrong_type(const request *r)
{
    return name_column(r, FAIL(r->context.error, WALSIFT_ERR_USAGE, "this accessor does not take %s%s",
                               r->type ? "type " : "a type that is not built in",
                               r->type ? r->type->display_name : ""));
}

static walsift_status check_present(const request *r)
{
    switch (r->value->kind) {
    case WALSIFT_VALUE_TEXT:
    case WALSIFT_VALUE_BINARY:
        return WALSIFT_OK;
    case WALSIFT_VALUE_NULL:
        return WALSIFT_IS_NULL;
    case WALSIFT_VALUE_UNCHANGED:
        return WALSIFT_IS_UNCHANGED;
    case WALSIFT_VALUE_NOT_SENT:
        return WALSIFT_IS_NOT_SENT;
    default:
        return name_column(r, FAIL(r->context.error, WALSIFT_ERR_USAGE, "the value is of no known kind"));
    }
}

/* `oids` ends in 0. The type is checked first, so that a wrong accessor fails on NULLs too. */
static walsift_status read_as(request *r, const uint32_t *oids)
{
    r->type = walsift_type_of_column(r->column, r->catalog);
    while (r->type && *oids && *oids != r->type->oid)
        oids++;
    if (!r->type || !*oids)
        return fail_wrong_type(r);
    TRY(check_present(r));
    return name_column(r, type_read_value(r->type, r->value, &r->result, &r->context));
}

static walsift_status publish_array(request *r, const walsift_array **out)
{
    const array *found = r->result.array;
    walsift_array *published;
    walsift_column *element;
    walsift_value *values;
    TRY_ALLOC(&r->context, published, 1);
    TRY_ALLOC(&r->context, element, 1);
    TRY_ALLOC(&r->context, values, found->count);
    for (size_t i = 0; i < found->count; i++) {
        walsift_bytes bytes = found->items[i].bytes;
        values[i] = found->nulls[i] ? (walsift_value){ .kind = WALSIFT_VALUE_NULL }
                                    : (walsift_value){ bytes.data, (uint32_t)bytes.size, r->value->kind };
    }
    *element = (walsift_column){ .struct_size = sizeof *element,
                                 .name = r->column->name,
                                 .type_oid = r->type->element->oid,
                                 .typmod = r->column->typmod };
    *published =
        (walsift_array){ sizeof *published,   found->count,           values, element, found->lengths,
                         found->lower_bounds, found->dimension_count, 0 };
    *out = published;
    return WALSIFT_OK;
}

walsift_status walsift_value_text(walsift_value_reader *reader, const walsift_column *column,
                                  const walsift_value *value, walsift_bytes *out, walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    TRY(check_present(&r));
    walsift_bytes text = value_bytes(value);
    if (value->kind == WALSIFT_VALUE_BINARY)
        TRY(name_column(&r, walsift_binary_to_text(column, reader->catalog, text, &text, &r.context)));
    *out = text;
    return WALSIFT_OK;
}

walsift_status walsift_value_bool(walsift_value_reader *reader, const walsift_column *column,
                                  const walsift_value *value, bool *out, walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    TRY(read_as(&r, (const uint32_t[]){ OID_BOOL, 0 }));
    *out = r.result.integer;
    return WALSIFT_OK;
}

walsift_status walsift_value_int64(walsift_value_reader *reader, const walsift_column *column,
                                   const walsift_value *value, int64_t *out, walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    TRY(read_as(&r, (const uint32_t[]){ OID_INT4, OID_INT8, OID_INT2, OID_OID, 0 }));
    *out = r.result.integer;
    return WALSIFT_OK;
}

walsift_status walsift_value_double(walsift_value_reader *reader, const walsift_column *column,
                                    const walsift_value *value, double *out, walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    TRY(read_as(&r,
                (const uint32_t[]){ OID_FLOAT8, OID_FLOAT4, OID_NUMERIC, OID_INT4, OID_INT8, OID_INT2, 0 }));
    double real = r.result.real;
    if (r.type->oid == OID_NUMERIC)
        TRY(name_column(&r, walsift_float_from_numeric(&r.result.numeric, OID_FLOAT8, &real, &r.context)));
    else if (r.type->oid != OID_FLOAT8 && r.type->oid != OID_FLOAT4)
        real = (double)r.result.integer;
    *out = real;
    return WALSIFT_OK;
}

walsift_status walsift_value_numeric(walsift_value_reader *reader, const walsift_column *column,
                                     const walsift_value *value, walsift_bytes *out, walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    TRY(read_as(&r, (const uint32_t[]){ OID_NUMERIC, OID_INT4, OID_INT8, OID_INT2, 0 }));
    return r.type->print(&r.result, out, &r.context);
}

walsift_status walsift_value_bytes(walsift_value_reader *reader, const walsift_column *column,
                                   const walsift_value *value, walsift_bytes *out, walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    TRY(read_as(
        &r, (const uint32_t[]){ OID_TEXT, OID_VARCHAR, OID_BYTEA, OID_BPCHAR, OID_NAME, OID_ANYENUM, 0 }));
    *out = r.result.bytes;
    return WALSIFT_OK;
}

walsift_status walsift_value_uuid(walsift_value_reader *reader, const walsift_column *column,
                                  const walsift_value *value, walsift_uuid *out, walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    TRY(read_as(&r, (const uint32_t[]){ OID_UUID, 0 }));
    memcpy(out->bytes, r.result.uuid, sizeof out->bytes);
    return WALSIFT_OK;
}

walsift_status walsift_value_date(walsift_value_reader *reader, const walsift_column *column,
                                  const walsift_value *value, walsift_date *out, walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    TRY(read_as(&r, (const uint32_t[]){ OID_DATE, 0 }));
    int64_t days = r.result.integer;
    civil_date date = date_infinity(days) ? (civil_date){ 0 } : walsift_civil_from_days(days);
    *out = (walsift_date){ (int32_t)days, (int32_t)date.year, date.month, date.day };
    return WALSIFT_OK;
}

walsift_status walsift_value_time(walsift_value_reader *reader, const walsift_column *column,
                                  const walsift_value *value, int64_t *out, walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    TRY(read_as(&r, (const uint32_t[]){ OID_TIME, 0 }));
    *out = r.result.integer;
    return WALSIFT_OK;
}

walsift_status walsift_value_timestamp(walsift_value_reader *reader, const walsift_column *column,
                                       const walsift_value *value, walsift_time *out, walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    TRY(read_as(&r, (const uint32_t[]){ OID_TIMESTAMPTZ, OID_TIMESTAMP, 0 }));
    *out = r.result.integer;
    return WALSIFT_OK;
}

walsift_status walsift_value_interval(walsift_value_reader *reader, const walsift_column *column,
                                      const walsift_value *value, walsift_interval *out, walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    TRY(read_as(&r, (const uint32_t[]){ OID_INTERVAL, 0 }));
    *out = (walsift_interval){ r.result.interval.micros, r.result.interval.days, r.result.interval.months };
    return WALSIFT_OK;
}

walsift_status walsift_value_inet(walsift_value_reader *reader, const walsift_column *column,
                                  const walsift_value *value, walsift_inet *out, walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    TRY(read_as(&r, (const uint32_t[]){ OID_INET, OID_CIDR, 0 }));
    const inet *found = r.result.inet;
    *out = (walsift_inet){ .version = found->width == IPV4_BITS ? 4 : 6, .prefix = found->prefix };
    memcpy(out->address, found->address, sizeof out->address);
    return WALSIFT_OK;
}

walsift_status walsift_value_json(walsift_value_reader *reader, const walsift_column *column,
                                  const walsift_value *value, walsift_bytes *out, walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    TRY(read_as(&r, (const uint32_t[]){ OID_JSONB, OID_JSON, 0 }));
    *out = r.result.bytes;
    return WALSIFT_OK;
}

walsift_status walsift_value_array(walsift_value_reader *reader, const walsift_column *column,
                                   const walsift_value *value, const walsift_array **out,
                                   walsift_error *error)
{
    request r = request_for(reader, column, value, error);
    r.type = walsift_type_of_column(column, reader->catalog);
    if (!r.type || !r.type->element)
        return fail_wrong_type(&r);
    TRY(check_present(&r));
    /* Read as text[], the elements keep the bytes that they came with. */
    TRY(name_column(&r, type_read_value(walsift_type_by_oid(OID_TEXT_ARRAY), value, &r.result, &r.context)));
    return publish_array(&r, out);
}
