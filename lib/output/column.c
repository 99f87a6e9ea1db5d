#include "output/column.h"

#include "base/catalog.h"
#include "output/type_name.h"
#include "types/scan.h"
#include "types/type.h"

#include <inttypes.h>

#define PUBLIC "public."

value_style walsift_json_style_of(const walsift_json *json, uint32_t oid)
{
    switch (oid) {
    case OID_INT2:
    case OID_INT4:
    case OID_INT8:
    case OID_OID:
    case OID_FLOAT4:
    case OID_FLOAT8:
    case OID_NUMERIC:
        return json->flags & WALSIFT_JSON_NUMBERS_AS_STRINGS ? STYLE_STRING : STYLE_NUMBER;
    case OID_BOOL:
        return STYLE_BOOLEAN;
    case OID_BYTEA:
        return STYLE_BYTEA;
    default:
        return STYLE_STRING;
    }
}

static void add_spare(table_builder *b, const char *key)
{
    b->text.failed |= b->json->spare.failed;
    walsift_builder_add_string(b, key, buffer_bytes(&b->json->spare));
}

uint32_t walsift_builder_add_type(table_builder *b, const char *key, const walsift_column *column)
{
    walsift_json *json = b->json;
    walsift_column named = *column;
    const walsift_type_facts *facts = walsift_catalog_get_type(json->catalog, column->type_oid);
    bool by_name = json->flags & WALSIFT_JSON_DOMAIN_NAMES;
    /* The stream names the type under all domains, and the plugin looks through only one. */
    if (facts && facts->kind == WALSIFT_TYPE_DOMAIN && !by_name && imitates_wal2json(json)) {
        named = (walsift_column){ .type_oid = facts->base_oid, .typmod = facts->base_typmod };
        facts = walsift_catalog_get_type(json->catalog, named.type_oid);
        named.type_schema = facts ? facts->schema : NULL;
        named.type_name = facts ? facts->name : NULL;
        by_name = true;
    }
    column_type type = walsift_json_column_type(&named, json->catalog);
    if (by_name && facts && facts->kind == WALSIFT_TYPE_DOMAIN) {
        named.type_name = facts->name;
        type = (column_type){ .schema = facts->schema, .name = facts->name };
    }
    type.names_public = json->flags & WALSIFT_JSON_QUALIFIED_NAMES;
    buffer_clear(&json->spare);
    if (json->flags & WALSIFT_JSON_NO_TYPMODS)
        walsift_json_add_catalog_name(&json->spare, &named, &type);
    else
        walsift_json_add_type_name(&json->spare, &named, &type);
    add_spare(b, key);
    return by_name || !type.builtin_oid ? named.type_oid : walsift_json_builtin_oid(&type);
}

static const walsift_column_facts *facts_of(const table_builder *b, const walsift_column *column)
{
    return walsift_catalog_describe_column(b->json->catalog, b->relation->oid, column);
}

void walsift_builder_add_optional(table_builder *b, const char *key, const walsift_column *column)
{
    const walsift_column_facts *facts = facts_of(b, column);
    walsift_buffer_format(&b->text, "%s%s", key, !facts ? "null" : facts->not_null ? "false" : "true");
}

void walsift_builder_add_position(table_builder *b, const char *key, const walsift_column *column)
{
    const walsift_column_facts *facts = facts_of(b, column);
    uint32_t number = column->number || !facts ? column->number : facts->number;
    if (number)
        walsift_buffer_format(&b->text, "%s%" PRIu32, key, number);
    else
        walsift_buffer_format(&b->text, "%snull", key);
}

static bool is_in_name(char c)
{
    return ascii_is_letter(c) || ascii_is_digit(c) || c == '_' || c == '$' || c == '.' || (uint8_t)c >= 0x80;
}

/* The size of the name, the quoted text or the single character at the start. */
static size_t token_size(const char *text)
{
    size_t size = 1;
    if (*text != '\'' && *text != '"') {
        while (is_in_name(*text) && is_in_name(text[size]))
            size++;
        return size;
    }
    while (text[size] && (text[size] != *text || text[size + 1] == *text))
        size += text[size] == *text ? 2 : 1;
    return size + (text[size] != '\0');
}

/* As the default search path prints it. Besides names, only a literal of a type like regclass has a schema.
 */
static void add_without_public(buffer *out, const char *expression)
{
    for (size_t size; *expression; expression += size) {
        size = token_size(expression);
        size_t quote = *expression == '\'' && strncmp(expression + size, "::reg", strlen("::reg")) == 0;
        size_t schema = strncmp(expression + quote, PUBLIC, strlen(PUBLIC)) == 0 ? strlen(PUBLIC) : 0;
        buffer_add(out, expression, quote);
        buffer_add(out, expression + quote + schema, size - quote - schema);
    }
}

void walsift_builder_add_default(table_builder *b, const char *key, const walsift_column *column)
{
    const walsift_column_facts *facts = facts_of(b, column);
    if (!facts || !facts->default_expression) {
        walsift_buffer_format(&b->text, "%snull", key);
    } else if (b->json->flags & WALSIFT_JSON_QUALIFIED_NAMES) {
        walsift_builder_add_string(b, key, bytes_of(facts->default_expression));
    } else {
        buffer_clear(&b->json->spare);
        add_without_public(&b->json->spare, facts->default_expression);
        add_spare(b, key);
    }
}
