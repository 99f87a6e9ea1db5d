#include "output/put.h"

static size_t skip_digits(scanner *s)
{
    return scan_while(s, ascii_is_digit).size;
}

bool walsift_json_is_number(walsift_bytes text)
{
    scanner s = scan_over(text);
    scan_take(&s, '-');
    if (!scan_take(&s, '0') && !skip_digits(&s))
        return false;
    if (scan_take(&s, '.') && !skip_digits(&s))
        return false;
    if (scan_take(&s, 'e') || scan_take(&s, 'E')) {
        scan_minus(&s);
        if (!skip_digits(&s))
            return false;
    }
    return scan_done(&s);
}

char *walsift_json_put_any_number(char *at, walsift_bytes text, const walsift_json *json)
{
    if (walsift_json_is_number(text))
        return put_bytes(at, text);
    if (json->debezium ||
        (!bytes_spell(text, "nan") && !bytes_spell(text, "infinity") && !bytes_spell(text, "-infinity")))
        return NULL;
    if (imitates_wal2json(json))
        return PUT_LITERAL(at, "null");
    return put_string(at, text.data, text.size, json->escape);
}
