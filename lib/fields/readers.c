/* The readers by name. Each finds the column, and leaves the rest to the accessor of walsift/value.h. */
#include "fields/fields.h"

#define DEFINE_READER(accessor, pointer_type)                                                                \
    walsift_status walsift_field_##accessor(walsift_row *row, const char *name, pointer_type out,            \
                                            walsift_error *error)                                            \
    {                                                                                                        \
        const walsift_column *column;                                                                        \
        const walsift_value *value;                                                                          \
        memset(out, 0, sizeof *out);                                                                         \
        TRY(find_field(row, name, &column, &value, error));                                                  \
        return walsift_value_##accessor(row->fields->reader, column, value, out, error);                     \
    }

DEFINE_READER(text, walsift_bytes *)
DEFINE_READER(bool, bool *)
DEFINE_READER(int64, int64_t *)
DEFINE_READER(double, double *)
DEFINE_READER(numeric, walsift_bytes *)
DEFINE_READER(bytes, walsift_bytes *)
DEFINE_READER(uuid, walsift_uuid *)
DEFINE_READER(date, walsift_date *)
DEFINE_READER(time, int64_t *)
DEFINE_READER(timestamp, walsift_time *)
DEFINE_READER(interval, walsift_interval *)
DEFINE_READER(inet, walsift_inet *)
DEFINE_READER(json, walsift_bytes *)
/* NOLINTNEXTLINE(bugprone-sizeof-expression): this result is a pointer. */
DEFINE_READER(array, const walsift_array **)

walsift_status walsift_field_string(walsift_row *row, const char *name, const char **out,
                                    walsift_error *error)
{
    walsift_bytes text;
    *out = NULL;
    TRY(walsift_field_text(row, name, &text, error));
    *out = walsift_arena_copy(&row->fields->results, text.data, text.size);
    return *out ? WALSIFT_OK : FAIL_NOMEM(error);
}
