#include "types/resolve.h"

#include "types/range.h"
#include "types/record.h"
#include "types/session.h"

#include <walsift/value.h>

typedef struct resolved_type {
    uint32_t oid;
    const sql_type *type; /* NULL also while it is being made. */
    struct resolved_type *next;
} resolved_type;

static void *allocate(type_resolver *r, arena *memory, size_t size)
{
    void *block = arena_alloc(memory, size);
    r->out_of_memory |= !block;
    return block;
}

/* Gives a type its name, and an array type. */
static const sql_type *keep(type_resolver *r, sql_type type, const walsift_type_facts *facts)
{
    size_t size = strlen(facts->name);
    sql_type *pair = allocate(r, r->memory, 2 * sizeof *pair + 2 * size + sizeof "[]" + 1);
    if (!pair)
        return NULL;
    char *name = (char *)(pair + 2), *array_name = name + size + 1;
    memcpy(name, facts->name, size + 1);
    memcpy(array_name, name, size);
    memcpy(array_name + size, "[]", sizeof "[]");
    pair[0] = type;
    pair[0].oid = facts->oid;
    pair[0].name = pair[0].display_name = name;
    pair[0].array = &pair[1];
    pair[1] = walsift_type_make_array(&pair[0], WALSIFT_OID_ANYARRAY, array_name);
    return pair;
}

static const sql_type *make_record(type_resolver *r, const walsift_type_facts *facts)
{
    record_field *fields =
        facts->field_types ? allocate(r, r->memory, facts->field_count * sizeof *fields) : NULL;
    uint32_t count = 0;
    for (uint32_t i = 0; fields && i < facts->field_count; i++)
        if (facts->field_types[i])
            fields[count++] =
                (record_field){ facts->field_types[i], walsift_type_resolve(r, facts->field_types[i]) };
    return keep(r, walsift_type_make_record(fields, count), facts);
}

/* Text goes by a collation, which `compare` knows nothing of. */
static bool orders_by_itself(const sql_type *type)
{
    return type->compare && !type->element && !type->collatable && type->oid != OID_JSONB;
}

static const sql_type *extension_type(const walsift_type_facts *facts)
{
    return facts->extension ? walsift_type_of_extension(facts->extension, facts->name) : NULL;
}

static const sql_type *make_type(type_resolver *r, const walsift_type_facts *facts)
{
    if (facts->kind == WALSIFT_TYPE_OTHER)
        return extension_type(facts);
    if (facts->kind == WALSIFT_TYPE_ENUM)
        return &walsift_type_enum;
    if (facts->kind == WALSIFT_TYPE_COMPOSITE)
        return make_record(r, facts);
    const sql_type *base = walsift_type_resolve(r, facts->base_oid);
    if (!base || facts->kind == WALSIFT_TYPE_DOMAIN)
        return base;
    /* Bounds of an enum would need its labels, and those of a domain its constraints. */
    if (facts->kind == WALSIFT_TYPE_RANGE)
        return keep(r,
                    walsift_type_make_range(base, base->oid == facts->base_oid && orders_by_itself(base) &&
                                                      !(facts->flags & WALSIFT_TYPE_OWN_ORDER)),
                    facts);
    if (facts->kind == WALSIFT_TYPE_MULTIRANGE)
        return is_range(base) ? keep(r, walsift_type_make_multirange(base), facts) : NULL;
    if (facts->kind != WALSIFT_TYPE_ARRAY)
        return NULL;
    /* An array of a domain over an array is the only one that its element does not know. */
    const sql_type *array_type = walsift_type_array_of(base);
    return array_type ? array_type : keep(r, walsift_type_make_array(base, 0, NULL), facts);
}

const sql_type *walsift_type_resolve(type_resolver *r, uint32_t oid)
{
    const sql_type *built_in = oid == OID_ANYENUM ? &walsift_type_enum : walsift_type_by_oid(oid);
    const walsift_type_facts *facts = built_in ? NULL : walsift_catalog_get_type(r->catalog, oid);
    if (!facts)
        return built_in;
    for (const resolved_type *known = r->known; known; known = known->next)
        if (known->oid == oid)
            return known->type;
    resolved_type *entry =
        r->depth < MAX_TYPE_DEPTH ? allocate(r, r->notes ? r->notes : r->memory, sizeof *entry) : NULL;
    if (!entry)
        return NULL;
    *entry = (resolved_type){ oid, NULL, r->known };
    r->known = entry;
    r->depth++;
    entry->type = make_type(r, facts);
    r->depth--;
    return entry->type;
}

const sql_type *walsift_type_resolve_column(type_resolver *r, const walsift_column *column)
{
    const sql_type *type = walsift_type_resolve(r, column->type_oid);
    const char *name = column->type_name;
    if (type || !name)
        return type;
    if (type_is_named_built_in(column))
        return walsift_type_by_name(name);
    if (walsift_catalog_get_type(r->catalog, column->type_oid))
        return NULL;
    /* Without facts, the name is all that there is to go by. */
    type = walsift_type_of_extension(NULL, name + (name[0] == '_'));
    return type && name[0] == '_' ? walsift_type_array_of(type) : type;
}

uint32_t walsift_type_text_settings(const sql_type *type)
{
    type = scalar_of(type);
    if (type->subtype)
        return walsift_type_text_settings(type->subtype);
    if (type->category == CATEGORY_COMPOSITE) {
        uint32_t settings = type->fields ? 0 : EVERY_SETTING;
        for (uint32_t i = 0; type->fields && i < type->field_count; i++)
            settings |= type->fields[i].type ? walsift_type_text_settings(type->fields[i].type) : 0;
        return settings;
    }
    switch (type->oid) {
    case OID_TIMESTAMPTZ:
        return SETTING_TIME_ZONE | SETTING_DATE_STYLE;
    case OID_TIMESTAMP:
    case OID_DATE:
        return SETTING_DATE_STYLE;
    case OID_INTERVAL:
        return SETTING_INTERVAL_STYLE;
    case OID_BYTEA:
        return SETTING_BYTEA_OUTPUT;
    case OID_MONEY:
        return SETTING_MONETARY;
    default:
        return type->oid == OID_FLOAT4 || type->oid == OID_FLOAT8 || type->category == CATEGORY_GEOMETRIC
                   ? SETTING_FLOAT_DIGITS
                   : 0;
    }
}

walsift_status walsift_type_refuse_binary(const char *name, type_context *context)
{
    return FAIL_UNSUPPORTED(context, "binary values of type %s are not supported: stream in text mode", name);
}

walsift_status walsift_binary_to_text(const walsift_column *column, const walsift_catalog *catalog,
                                      walsift_bytes binary, walsift_bytes *out, type_context *context)
{
    type_resolver resolver = { .catalog = catalog, .memory = context->arena };
    const sql_type *type = walsift_type_resolve_column(&resolver, column);
    if (resolver.out_of_memory)
        return FAIL_NOMEM(context->error);
    if (!type && column->type_name)
        return walsift_type_refuse_binary(column->type_name, context);
    if (!type)
        return FAIL_UNSUPPORTED(
            context, "binary values of the unknown type with OID %lu are not supported: stream in text mode",
            (unsigned long)column->type_oid);
    type_context with_facts = *context;
    with_facts.catalog = catalog;
    return walsift_type_print_binary(type, binary, out, &with_facts);
}

/* The server sends a column as text if its type has no binary form, but fails on such a part of a value. */
static bool can_print(const walsift_catalog *catalog, uint32_t oid, bool is_column, int depth)
{
    const sql_type *type = walsift_type_by_oid(oid);
    const walsift_type_facts *facts = type ? NULL : walsift_catalog_get_type(catalog, oid);
    if (facts && facts->flags & WALSIFT_TYPE_TEXT_ONLY)
        return is_column;
    if (!facts || facts->kind == WALSIFT_TYPE_OTHER) {
        type = facts ? extension_type(facts) : type;
        return type &&
               (type->text_only ? is_column : scalar_of(type)->read_binary || scalar_of(type)->read_parts);
    }
    if (facts->kind == WALSIFT_TYPE_ENUM || depth == MAX_TYPE_DEPTH)
        return facts->kind == WALSIFT_TYPE_ENUM;
    if (facts->kind != WALSIFT_TYPE_COMPOSITE)
        return can_print(catalog, facts->base_oid, is_column && facts->kind == WALSIFT_TYPE_DOMAIN,
                         depth + 1);
    bool all = facts->field_types != NULL;
    for (uint32_t i = 0; all && i < facts->field_count; i++)
        all = !facts->field_types[i] || can_print(catalog, facts->field_types[i], false, depth + 1);
    return all;
}

bool walsift_value_can_print_binary(const walsift_catalog *catalog, uint32_t type_oid)
{
    return can_print(catalog, type_oid, true, 0);
}
