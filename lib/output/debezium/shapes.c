/* Debezium's forms of the geometric types, and of the types of PostGIS, pgvector and hstore. */
#include "output/debezium/values.h"

enum {
    WKB_LITTLE_ENDIAN = 1,
    WKB_POINT = 1,
    WKB_LINE_STRING = 2,
    WKB_POLYGON = 3,
    WKB_HAS_SRID = 0x20000000,
    WKB_HEADER_BYTES = 5
};

/* The numbers of a value such as <(1,2),3>, as they are printed. */
typedef struct {
    walsift_bytes *items;
    size_t count;
} number_list;

static bool is_in_number(char c)
{
    return !memchr("()[]<>{},:/", c, strlen("()[]<>{},:/"));
}

static bool split_numbers(value_writer *w, walsift_bytes text, number_list *out)
{
    *out = (number_list){ walsift_convert_alloc(w, (text.size / 2 + 1) * sizeof *out->items), 0 };
    for (scanner s = scan_over(text); out->items && !scan_done(&s); s.at += !scan_done(&s)) {
        walsift_bytes number = scan_while(&s, is_in_number);
        if (number.size)
            out->items[out->count++] = number;
    }
    return out->items != NULL;
}

static bool add_float(value_writer *w, const char *key, walsift_bytes number)
{
    buffer_add_text(w->out, key);
    return walsift_convert_float(w, number);
}

static uint8_t *put_little_endian(uint8_t *at, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *at++ = (uint8_t)(value >> 8 * i);
    return at;
}

static bool add_wkb(value_writer *w, uint32_t shape, number_list coordinates)
{
    uint8_t *wkb = walsift_convert_alloc(w, WKB_HEADER_BYTES + 8 + 8 * coordinates.count);
    if (!wkb)
        return false;
    uint8_t *at = put_little_endian(put_little_endian(wkb, WKB_LITTLE_ENDIAN, 1), shape, 4);
    if (shape == WKB_POLYGON)
        at = put_little_endian(at, 1, 4);
    if (shape != WKB_POINT)
        at = put_little_endian(at, coordinates.count / 2, 4);
    for (size_t i = 0; i < coordinates.count; i++) {
        datum value;
        uint64_t bits;
        if (!walsift_convert_read(w, OID_FLOAT8, coordinates.items[i], &value))
            return false;
        memcpy(&bits, &value.real, sizeof bits);
        at = put_little_endian(at, bits, 8);
    }
    walsift_convert_add_base64(w->out, wkb, (size_t)(at - wkb));
    return true;
}

static bool add_point(value_writer *w, walsift_bytes *xy)
{
    bool fits = add_float(w, "{\"x\":", xy[0]) && add_float(w, ",\"y\":", xy[1]);
    buffer_add_text(w->out, ",\"wkb\":");
    fits = fits && add_wkb(w, WKB_POINT, (number_list){ xy, 2 });
    buffer_add_text(w->out, ",\"srid\":null}");
    return fits;
}

bool walsift_convert_point(value_writer *w, walsift_bytes text)
{
    number_list n;
    return split_numbers(w, text, &n) && n.count == 2 && add_point(w, n.items);
}

static bool add_geometry(value_writer *w, uint32_t shape, number_list coordinates, const char *extensions)
{
    buffer_add_text(w->out, "{\"wkb\":");
    bool fits = coordinates.count % 2 == 0 && add_wkb(w, shape, coordinates);
    buffer_add_text(w->out, ",\"srid\":null,\"extensions\":{\"type\":");
    buffer_add_text(w->out, extensions);
    buffer_add_text(w->out, "}}");
    return fits;
}

bool walsift_convert_box(value_writer *w, walsift_bytes text)
{
    number_list n;
    if (!split_numbers(w, text, &n) || n.count != 4)
        return false;
    walsift_bytes x1 = n.items[0], y1 = n.items[1], x2 = n.items[2], y2 = n.items[3];
    walsift_bytes ring[] = { x1, y1, x1, y2, x2, y2, x2, y1, x1, y1 };
    return add_geometry(w, WKB_POLYGON, (number_list){ ring, COUNT_OF(ring) }, "\"box\"");
}

bool walsift_convert_segment(value_writer *w, walsift_bytes text)
{
    number_list n;
    return split_numbers(w, text, &n) && add_geometry(w, WKB_LINE_STRING, n, "\"lseg\"");
}

bool walsift_convert_path(value_writer *w, walsift_bytes text)
{
    number_list n;
    return split_numbers(w, text, &n) && n.count > 0 &&
           add_geometry(w, WKB_LINE_STRING, n,
                        text.data[0] == '[' ? "\"path\",\"closed\":\"false\""
                                            : "\"path\",\"closed\":\"true\"");
}

/* A ring ends where it starts. The brackets in the text leave the list room for one more point. */
bool walsift_convert_polygon(value_writer *w, walsift_bytes text)
{
    number_list n;
    if (!split_numbers(w, text, &n) || n.count < 2)
        return false;
    if (bytes_compare(n.items[0], n.items[n.count - 2]) != 0 ||
        bytes_compare(n.items[1], n.items[n.count - 1]) != 0) {
        if (n.count + 2 > text.size / 2 + 1)
            return false;
        memcpy(n.items + n.count, n.items, 2 * sizeof *n.items);
        n.count += 2;
    }
    return add_geometry(w, WKB_POLYGON, n, "\"polygon\"");
}

bool walsift_convert_circle(value_writer *w, walsift_bytes text)
{
    number_list n;
    buffer_add_text(w->out, "{\"center\":");
    bool fits = split_numbers(w, text, &n) && n.count == 3 && add_point(w, n.items) &&
                add_float(w, ",\"radius\":", n.items[2]);
    buffer_add_text(w->out, "}");
    return fits;
}

bool walsift_convert_line(value_writer *w, walsift_bytes text)
{
    number_list n;
    bool fits = split_numbers(w, text, &n) && n.count == 3 && add_float(w, "{\"a\":", n.items[0]) &&
                add_float(w, ",\"b\":", n.items[1]) && add_float(w, ",\"c\":", n.items[2]);
    buffer_add_text(w->out, "}");
    return fits;
}

static uint32_t load_wkb_u32(const uint8_t *wkb, size_t offset)
{
    return wkb[0] ? (uint32_t)load_reversed_u32((const char *)wkb + offset) : load_u32(wkb + offset);
}

/* PostGIS prints its extended WKB in hex. Debezium passes those bytes on, and reads the SRID from them. */
static bool add_extended_wkb(value_writer *w, walsift_bytes text, const char *closing)
{
    size_t size = text.size / 2;
    uint8_t *wkb = walsift_convert_alloc(w, size);
    if (!wkb || text.size % 2 || size < WKB_HEADER_BYTES + 4)
        return false;
    for (size_t i = 0; i < size; i++) {
        unsigned high = hex_value(text.data[2 * i]), low = hex_value(text.data[2 * i + 1]);
        if ((high | low) > 15)
            return false;
        wkb[i] = (uint8_t)(high << 4 | low);
    }
    buffer_add_text(w->out, "{\"wkb\":");
    walsift_convert_add_base64(w->out, wkb, size);
    buffer_add_text(w->out, ",\"srid\":");
    if (load_wkb_u32(wkb, 1) & WKB_HAS_SRID)
        walsift_convert_add_integer(w->out, (int32_t)load_wkb_u32(wkb, WKB_HEADER_BYTES));
    else
        buffer_add_text(w->out, "null");
    buffer_add_text(w->out, closing);
    return true;
}

bool walsift_convert_geometry(value_writer *w, walsift_bytes text)
{
    return add_extended_wkb(w, text, ",\"extensions\":null}");
}

bool walsift_convert_geography(value_writer *w, walsift_bytes text)
{
    return add_extended_wkb(w, text, "}");
}

bool walsift_convert_vector(value_writer *w, walsift_bytes text)
{
    number_list n;
    bool fits = split_numbers(w, text, &n) && text.size > 0 && text.data[0] == '[';
    buffer_add_text(w->out, "[");
    for (size_t i = 0; fits && i < n.count; i++)
        fits = add_float(w, i ? "," : "", n.items[i]);
    buffer_add_text(w->out, "]");
    return fits;
}

static bool add_int16(value_writer *w, const char *key, walsift_bytes number)
{
    datum unused;
    buffer_add_text(w->out, key);
    return walsift_convert_read(w, OID_INT2, number, &unused) && walsift_convert_integer(w, number);
}

/* From {1:0.5,3:2}/5. A map whose keys are not strings is a list of pairs. */
bool walsift_convert_sparse_vector(value_writer *w, walsift_bytes text)
{
    number_list n;
    bool fits = split_numbers(w, text, &n) && n.count % 2 == 1 &&
                add_int16(w, "{\"dimensions\":", n.items[n.count - 1]);
    buffer_add_text(w->out, ",\"vector\":[");
    for (size_t i = 0; fits && i + 1 < n.count; i += 2) {
        fits = add_int16(w, i ? ",[" : "[", n.items[i]) && add_float(w, ",", n.items[i + 1]);
        buffer_add_text(w->out, "]");
    }
    buffer_add_text(w->out, "]}");
    return fits;
}

static bool take_word(scanner *s, const char *word)
{
    bool found = (size_t)(s->end - s->at) >= strlen(word) && memcmp(s->at, word, strlen(word)) == 0;
    s->at += found ? strlen(word) : 0;
    return found;
}

/* `room` can hold the rest of the text. */
static bool add_quoted(value_writer *w, scanner *s, char *room)
{
    char *at = room;
    if (!scan_take(s, '"'))
        return false;
    while (!scan_done(s) && *s->at != '"') {
        s->at += *s->at == '\\' && s->at + 1 < s->end;
        *at++ = *s->at++;
    }
    return scan_take(s, '"') && walsift_convert_string(w, bytes_between(room, at));
}

/* From "a"=>"1", "b"=>NULL to a string that holds a JSON object. */
bool walsift_convert_hstore(value_writer *w, walsift_bytes text)
{
    buffer *out = w->out;
    size_t start = out->size;
    char *room = walsift_convert_alloc(w, text.size);
    bool fits = room != NULL;
    buffer_add_text(out, "{");
    for (scanner s = scan_over(text); fits && !scan_done(&s);) {
        fits = add_quoted(w, &s, room) && take_word(&s, "=>");
        buffer_add_text(out, ":");
        if (take_word(&s, "NULL"))
            buffer_add_text(out, "null");
        else
            fits = fits && add_quoted(w, &s, room);
        if (take_word(&s, ", ") && !scan_done(&s))
            buffer_add_text(out, ",");
        else
            fits = fits && scan_done(&s);
    }
    buffer_add_text(out, "}");
    size_t size = out->size - start;
    char *object = fits && !out->failed ? walsift_convert_alloc(w, size) : NULL;
    if (!object)
        return false;
    memcpy(object, out->data + start, size);
    out->size = start;
    return walsift_convert_string(w, (walsift_bytes){ object, size });
}
