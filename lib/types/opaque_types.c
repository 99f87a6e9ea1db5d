#include "types/opaque_types.h"

#include "base/cursor.h"
#include "types/array.h"
#include "types/float_types.h"
#include "types/integer.h"
#include "types/string_types.h"
#include "types/text_builder.h"

static walsift_status finish(const text_builder *t, const cursor *c, const char *name, datum *out)
{
    return c->failed || cursor_left(c) ? FAIL_BINARY_FORMAT(t->context, name) : text_finish(t, &out->bytes);
}

/* In a form, f stands for a double, and the digits 2, 4 and 8 for unsigned integers of so many bytes. */
static void add_form(text_builder *t, cursor *c, const char *form)
{
    for (; *form && t->status == WALSIFT_OK; form++) {
        const char *real = *form == 'f' ? (const char *)cursor_take(c, 8) : NULL;
        walsift_bytes text = { form, 1 };
        if (real)
            t->status = walsift_type_print_binary(&walsift_type_float8, (walsift_bytes){ real, 8 }, &text,
                                                  t->context);
        if (ascii_is_digit(*form))
            walsift_text_add_number(t, *form == '2'   ? cursor_u16(c)
                                       : *form == '4' ? cursor_u32(c)
                                                      : cursor_u64(c));
        else
            walsift_text_add(t, text);
    }
}

#define DEFINE_FIXED(name, form)                                                                             \
    static walsift_status show_##name(walsift_bytes input, datum *out, type_context *context)                \
    {                                                                                                        \
        cursor c = cursor_over(input.data, input.size);                                                      \
        text_builder t = { .context = context };                                                             \
        add_form(&t, &c, form);                                                                              \
        return finish(&t, &c, #name, out);                                                                   \
    }

DEFINE_FIXED(point, "(f,f)")
DEFINE_FIXED(lseg, "[(f,f),(f,f)]")
DEFINE_FIXED(box, "(f,f),(f,f)")
DEFINE_FIXED(line, "{f,f,f}")
DEFINE_FIXED(circle, "<(f,f),f>")
DEFINE_FIXED(tid, "(4,2)")
DEFINE_FIXED(xid, "4")
DEFINE_FIXED(xid8, "8")

/* A count, and then what `head` describes, and so many items. */
static walsift_status show_list(cursor c, const char *head, const char *item, const char *tail,
                                const char *name, datum *out, type_context *context)
{
    text_builder t = { .context = context };
    uint32_t count = cursor_u32(&c);
    add_form(&t, &c, head);
    for (uint32_t i = 0; i < count && !c.failed && t.status == WALSIFT_OK; i++) {
        text_add(&t, i ? "," : "");
        add_form(&t, &c, item);
    }
    TRY(t.status);
    text_add(&t, tail);
    return finish(&t, &c, name, out);
}

static walsift_status show_path(walsift_bytes input, datum *out, type_context *context)
{
    cursor c = cursor_over(input.data, input.size);
    bool closed = cursor_u8(&c);
    return show_list(c, closed ? "(" : "[", "(f,f)", closed ? ")" : "]", "path", out, context);
}

static walsift_status show_polygon(walsift_bytes input, datum *out, type_context *context)
{
    return show_list(cursor_over(input.data, input.size), "(", "(f,f)", ")", "polygon", out, context);
}

static walsift_status show_snapshot(walsift_bytes input, datum *out, type_context *context)
{
    return show_list(cursor_over(input.data, input.size), "8:8:", "8", "", "pg_snapshot", out, context);
}

static walsift_status show_lsn(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != 8)
        return FAIL_BINARY_FORMAT(context, "pg_lsn");
    char *text;
    TRY_ALLOC(context, text, WALSIFT_LSN_TEXT_SIZE);
    walsift_lsn_format(load_u64(input.data), text);
    out->bytes = bytes_of(text);
    return WALSIFT_OK;
}

static walsift_status show_vector(const sql_type *element, walsift_bytes input, datum *out,
                                  type_context *context)
{
    datum items;
    TRY(walsift_array_read_binary(element, input, &items, context));
    return walsift_array_join(items.array, bytes_of(" "), NULL, &out->bytes, context);
}

static walsift_status show_int2vector(walsift_bytes input, datum *out, type_context *context)
{
    return show_vector(&walsift_type_int2, input, out, context);
}

static walsift_status show_oidvector(walsift_bytes input, datum *out, type_context *context)
{
    return show_vector(&walsift_type_oid, input, out, context);
}

static walsift_status show_as_bytea(walsift_bytes input, datum *out, type_context *context)
{
    return walsift_type_print_binary(&walsift_type_bytea, input, &out->bytes, context);
}

/* A count of pairs, and each key and value with its length. */
static walsift_status show_hstore(walsift_bytes input, datum *out, type_context *context)
{
    cursor c = cursor_over(input.data, input.size);
    text_builder t = { .context = context };
    for (uint32_t i = 0, count = cursor_u32(&c); i < count && !c.failed; i++) {
        text_add(&t, i ? ", " : "");
        walsift_text_add_quoted(&t, take_counted(&c), '"', "\"\\", '\\');
        text_add(&t, "=>");
        if (cursor_left(&c) >= 4 && load_u32(c.at) == UINT32_MAX && cursor_take(&c, 4))
            text_add(&t, "NULL");
        else
            walsift_text_add_quoted(&t, take_counted(&c), '"', "\"\\", '\\');
    }
    return finish(&t, &c, "hstore", out);
}

walsift_status walsift_versioned_text_show(walsift_bytes input, datum *out, type_context *context)
{
    if (!input.size || input.data[0] != 1)
        return FAIL_VALUE(context, "22P03", "incorrect binary data format: its version is not 1");
    out->bytes = (walsift_bytes){ input.data + 1, input.size - 1 };
    return WALSIFT_OK;
}

#define OPAQUE(index, type_name, type_oid, array_oid, type_category, ...)                                    \
    [index] = { { .oid = (type_oid),                                                                         \
                  .name = #type_name,                                                                        \
                  .display_name = #type_name,                                                                \
                  .category = (type_category),                                                               \
                  .opaque = true,                                                                            \
                  .array = (array_oid) ? &walsift_opaque_types[index].array : NULL,                          \
                  .read_text = walsift_bytes_borrow,                                                         \
                  .print = walsift_bytes_print,                                                              \
                  .read_binary = __VA_ARGS__ },                                                              \
                { .oid = (array_oid),                                                                        \
                  .name = "_" #type_name,                                                                    \
                  .display_name = #type_name "[]",                                                           \
                  .category = CATEGORY_ARRAY,                                                                \
                  .element = &walsift_opaque_types[index].scalar,                                            \
                  .print = walsift_array_print } }

const opaque_type_pair walsift_opaque_types[] = {
    OPAQUE(0, point, 600, 1017, CATEGORY_GEOMETRIC, show_point),
    OPAQUE(1, lseg, 601, 1018, CATEGORY_GEOMETRIC, show_lseg),
    OPAQUE(2, path, 602, 1019, CATEGORY_GEOMETRIC, show_path),
    OPAQUE(3, box, 603, 1020, CATEGORY_GEOMETRIC, show_box, .delimiter = ';'),
    OPAQUE(4, polygon, 604, 1027, CATEGORY_GEOMETRIC, show_polygon),
    OPAQUE(5, line, 628, 629, CATEGORY_GEOMETRIC, show_line),
    OPAQUE(6, circle, 718, 719, CATEGORY_GEOMETRIC, show_circle),
    OPAQUE(7, tid, 27, 1010, CATEGORY_USER, show_tid),
    OPAQUE(8, xid, 28, 1011, CATEGORY_USER, show_xid),
    OPAQUE(9, cid, 29, 1012, CATEGORY_USER, show_xid),
    OPAQUE(10, xid8, 5069, 271, CATEGORY_USER, show_xid8),
    OPAQUE(11, pg_lsn, 3220, 3221, CATEGORY_USER, show_lsn),
    OPAQUE(12, pg_snapshot, 5038, 5039, CATEGORY_USER, show_snapshot),
    OPAQUE(13, txid_snapshot, 2970, 2949, CATEGORY_USER, show_snapshot),
    OPAQUE(14, tsvector, 3614, 3643, CATEGORY_USER, walsift_tsvector_show),
    OPAQUE(15, tsquery, 3615, 3645, CATEGORY_USER, walsift_tsquery_show),
    OPAQUE(16, xml, 142, 143, CATEGORY_USER, walsift_bytes_borrow),
    OPAQUE(17, refcursor, 1790, 2201, CATEGORY_USER, walsift_bytes_borrow),
    OPAQUE(18, int2vector, 22, 1006, CATEGORY_ARRAY, show_int2vector),
    OPAQUE(19, oidvector, 30, 1013, CATEGORY_ARRAY, show_oidvector),
    OPAQUE(20, pg_node_tree, 194, 0, CATEGORY_INTERNAL, walsift_bytes_borrow),
    OPAQUE(21, pg_mcv_list, 5017, 0, CATEGORY_INTERNAL, show_as_bytea),
    OPAQUE(22, hstore, OID_HSTORE, OID_HSTORE_ARRAY, CATEGORY_USER, show_hstore),
    OPAQUE(23, ltxtquery, OID_LTXTQUERY, OID_LTXTQUERY_ARRAY, CATEGORY_USER, walsift_versioned_text_show),
    OPAQUE(24, aclitem, 1033, 1034, CATEGORY_USER, NULL, .text_only = true),
    OPAQUE(25, gtsvector, 3642, 3644, CATEGORY_USER, NULL, .text_only = true),
    /* Only the server can print the rest: most send the OID of an object, and print its name. */
    OPAQUE(26, regproc, 24, 1008, CATEGORY_NUMERIC, NULL),
    OPAQUE(27, regprocedure, 2202, 2207, CATEGORY_NUMERIC, NULL),
    OPAQUE(28, regoper, 2203, 2208, CATEGORY_NUMERIC, NULL),
    OPAQUE(29, regoperator, 2204, 2209, CATEGORY_NUMERIC, NULL),
    OPAQUE(30, regclass, 2205, 2210, CATEGORY_NUMERIC, NULL),
    OPAQUE(31, regtype, 2206, 2211, CATEGORY_NUMERIC, NULL),
    OPAQUE(32, regconfig, 3734, 3735, CATEGORY_NUMERIC, NULL),
    OPAQUE(33, regdictionary, 3769, 3770, CATEGORY_NUMERIC, NULL),
    OPAQUE(34, regnamespace, 4089, 4090, CATEGORY_NUMERIC, NULL),
    OPAQUE(35, regrole, 4096, 4097, CATEGORY_NUMERIC, NULL),
    OPAQUE(36, regcollation, 4191, 4192, CATEGORY_NUMERIC, NULL),
    OPAQUE(37, pg_ndistinct, 3361, 0, CATEGORY_INTERNAL, NULL),
    OPAQUE(38, pg_dependencies, 3402, 0, CATEGORY_INTERNAL, NULL),
    OPAQUE(39, pg_brin_bloom_summary, 4600, 0, CATEGORY_INTERNAL, NULL),
    OPAQUE(40, pg_brin_minmax_multi_summary, 4601, 0, CATEGORY_INTERNAL, NULL),
    { .scalar.name = NULL },
};
