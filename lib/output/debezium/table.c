#include "output/debezium/table.h"

#include "base/catalog.h"
#include "output/debezium/records.h"
#include "output/debezium/schemas.h"
#include "pgoutput/relation.h"

#include <walsift/keyed.h>

enum {
    MOST_SHORT_SCALE = 16
};

/* Kafka takes only some characters, and Debezium puts an underscore for each UTF-16 unit of the others. */
static void add_topic_part(buffer *out, const char *name)
{
    buffer_add_text(out, ".");
    for (; *name; name++) {
        uint8_t byte = (uint8_t)*name;
        if (is_in_topic(*name))
            buffer_add_u8(out, byte);
        else if (byte < 0x80 || byte >= 0xC0)
            buffer_add_text(out, byte >= 0xF0 ? "__" : "_");
    }
}

static void describe_names(table_builder *b, record_table *details)
{
    const walsift_relation *relation = b->relation;
    walsift_builder_add_string(b, ",\"schema\":", bytes_of(relation->schema));
    walsift_builder_add_string(b, ",\"table\":", bytes_of(relation->name));
    walsift_builder_end_fragment(b, &b->table->names);

    buffer *spare = &b->json->spare;
    buffer_clear(spare);
    walsift_buffer_format(spare, "%s.%s", relation->schema, relation->name);
    b->text.failed |= spare->failed;
    walsift_builder_add_string(b, "", buffer_bytes(spare));
    walsift_builder_end_fragment(b, &details->collection);

    buffer_add_text(&b->text, b->json->debezium->prefix);
    add_topic_part(&b->text, relation->schema);
    add_topic_part(&b->text, relation->name);
    buffer_add_u8(&b->text, 0);
    walsift_builder_end_fragment(b, &details->topic);
}

static void describe_schema(table_builder *b, field *f, const value_type *type)
{
    const mapping *m = f->mapped.mapping;
    for (int i = 0; f->mapped.is_array && i <= f->mapped.inner_arrays; i++)
        buffer_add_text(&b->text, "{\"type\":\"array\",\"items\":");
    walsift_buffer_format(&b->text, "{\"type\":\"%s\"%s", m->type, m->contents);
    if (f->mapped.is_array)
        buffer_add_text(&b->text, ",\"optional\":true");
    else
        walsift_builder_end_fragment(b, &f->type);
    buffer_add_text(&b->text, m->annotations);
    b->not_utf8 |= !walsift_debezium_add_parameters(b->json, &b->text, &f->mapped, type);
    if (f->mapped.is_array) {
        for (int i = 0; i < f->mapped.inner_arrays; i++)
            buffer_add_text(&b->text, "},\"optional\":true");
        buffer_add_text(&b->text, "}");
        walsift_builder_end_fragment(b, &f->type);
    }
    walsift_builder_end_fragment(b, &f->annotations);
}

/* Kafka Connect reads a null as the default, so a column that can be NULL declares none. */
static void describe_default(table_builder *b, field *f, const value_type *type, const char *expression)
{
    buffer_add_text(&b->text, ",\"default\":");
    bool has_default =
        !f->is_optional && walsift_debezium_add_default(b->json, &b->text, &f->mapped, type, expression);
    b->text.size = has_default ? b->text.size : b->start;
    walsift_builder_end_fragment(b, &f->default_value);
    if (has_default)
        walsift_debezium_add_default(b->json, &b->text, &f->mapped, type, expression);
    else if (f->is_optional || !walsift_debezium_add_filler(b->json, &b->text, &f->mapped))
        buffer_add_text(&b->text, "null");
    walsift_builder_end_fragment(b, &f->filler);
}

static void describe_column(table_builder *b, uint32_t index, field *f)
{
    const walsift_column *column = b->relation->columns[index];
    const walsift_column_facts *facts =
        walsift_catalog_describe_column(b->json->catalog, b->relation->oid, column);
    json_column *c = &b->table->columns[index];
    value_type type = walsift_json_value_type(column, b->json->catalog);
    f->mapped = walsift_debezium_map_type(b->json, &type);
    f->is_optional = facts ? !facts->not_null : !c->in_key;
    bool is_simple = !f->mapped.is_array && !f->mapped.is_money && f->mapped.scale >= 0 &&
                     f->mapped.scale <= MOST_SHORT_SCALE;
    c->style = is_simple ? f->mapped.mapping->style : STYLE_CONVERTED;
    c->scale = (uint8_t)f->mapped.scale;
    c->name_size = (uint32_t)walsift_builder_add_string(b, "", bytes_of(column->name));
    buffer_add_text(&b->text, ":");
    walsift_builder_end_fragment(b, &c->opening);
    describe_schema(b, f, &type);
    describe_default(b, f, &type, facts ? facts->default_expression : NULL);
}

/* A key must come with every change, and name one row. Returns a WALSIFT_KEY_* value, or 0. */
static uint32_t choose_key(const table_builder *b)
{
    const walsift_relation *relation = b->relation;
    if (walsift_relation_sends_primary_key(relation))
        return WALSIFT_KEY_PRIMARY;
    if ((b->json->flags & WALSIFT_JSON_KEYED) && walsift_keyed_has_key(relation))
        return WALSIFT_KEY_ANY_PRIMARY;
    return relation->identity != WALSIFT_IDENTITY_FULL && walsift_relation_has_unique_key(relation)
               ? WALSIFT_KEY_IDENTITY
               : 0;
}

static uint32_t key_position(const table_builder *b, uint32_t index)
{
    const walsift_column_facts *facts =
        walsift_catalog_describe_column(b->json->catalog, b->relation->oid, b->relation->columns[index]);
    return facts ? facts->key_position : 0;
}

static void describe_key(table_builder *b, record_table *details)
{
    uint32_t key = choose_key(b);
    for (uint32_t i = 0; key && i < b->relation->column_count; i++) {
        if (!walsift_column_is_key(b->relation->columns[i], key))
            continue;
        uint32_t place = details->key_count++;
        for (; key != WALSIFT_KEY_IDENTITY && place > 0 &&
               key_position(b, details->key[place - 1]) > key_position(b, i);
             place--)
            details->key[place] = details->key[place - 1];
        details->key[place] = i;
    }
}

void walsift_json_describe_for_debezium(table_builder *b)
{
    uint32_t count = b->relation->column_count;
    record_table *details =
        walsift_builder_make_details(b, sizeof *details + count * (sizeof(field) + sizeof *details->key));
    if (!details)
        return;
    details->key = (uint32_t *)(void *)(details->fields + count);
    describe_names(b, details);
    for (uint32_t i = 0; i < count; i++)
        describe_column(b, i, &details->fields[i]);
    describe_key(b, details);
    if (!walsift_builder_seal(b))
        return;
    details->topic.size--;
    if (!(b->json->flags & WALSIFT_JSON_NO_KEY_SCHEMA)) {
        buffer_add_text(&b->text, SCHEMA_KEY);
        walsift_debezium_add_key_schema(&b->text, b->table, NULL);
        buffer_add_text(&b->text, PAYLOAD_KEY);
    }
    walsift_builder_end_fragment(b, &details->key_opening);
    if (!(b->json->flags & WALSIFT_JSON_NO_VALUE_SCHEMA)) {
        buffer_add_text(&b->text, SCHEMA_KEY);
        walsift_debezium_add_envelope_schema(&b->text, b->table, NULL, NULL);
        buffer_add_text(&b->text, PAYLOAD_KEY);
    }
    walsift_builder_end_fragment(b, &details->value_opening);
}
