/*
 * An entry of the table is a name, a kind and signatures, separated by spaces. The kind is "a" for aggregates
 * and functions of several rows, "v" for those whose result varies, and "-" for the rest. A signature lists
 * the OIDs of its arguments, or 0. After it, * repeats the last, and >15 and <18 limit the versions.
 */
#include "expr/signatures.h"

#include "types/scan.h"

#include <stdlib.h>

static int compare_name(const void *name, const void *entry)
{
    const char *text = *(const char *const *)entry;
    return bytes_compare(bytes_of(name), (walsift_bytes){ text, strcspn(text, " ") });
}

/* From its kind on. */
static const char *find_entry(const char *name)
{
    const char *const *entry =
        bsearch(name, walsift_signature_table, walsift_signature_count, sizeof *entry, compare_name);
    return entry ? *entry + strlen(name) + 1 : NULL;
}

const char *walsift_signatures_of(const char *name)
{
    const char *entry = find_entry(name);
    return entry ? entry + 1 : NULL;
}

/* It follows one character. */
static uint32_t take_number(const char **at)
{
    uint32_t number = 0;
    for (++*at; ascii_is_digit(**at); ++*at)
        number = number * 10 + (uint32_t)(**at - '0');
    return number;
}

bool walsift_signature_next(const char **signatures, uint32_t server_version, sql_function *out)
{
    uint32_t major = server_version ? server_version / 10000 : UINT32_MAX;
    while (*signatures && **signatures) {
        *out = (sql_function){ .arguments = { take_number(signatures) } };
        for (size_t i = 1; **signatures == ','; i++)
            out->arguments[i] = take_number(signatures);
        out->flags = **signatures == '*' ? FUNCTION_VARIADIC : 0;
        *signatures += **signatures == '*';
        bool too_new = **signatures == '>' && major <= take_number(signatures);
        bool too_old = **signatures == '<' && major >= take_number(signatures);
        if (!too_new && !too_old)
            return true;
    }
    return false;
}

bool walsift_server_has_cast(uint32_t from, uint32_t to, bool implicit, uint32_t server_version)
{
    const char *casts = walsift_signatures_of(implicit ? CAST_NAME "implicit" : CAST_NAME);
    for (sql_function cast; walsift_signature_next(&casts, server_version, &cast);)
        if (cast.arguments[0] == from && cast.arguments[1] == to)
            return true;
    return false;
}

const char *walsift_function_absence(const char *name)
{
    const char *entry = find_entry(name);
    if (!entry)
        return strncmp(name, "pg_", 3) == 0 ? ": it needs the server" : "";
    /* We have the forms of age() that do not count from today. */
    if (*entry == 'v' || strcmp(name, "age") == 0 || strcmp(name, "current_setting") == 0)
        return ": it is not stable, and a replay must give the same rows; pass the value as a parameter";
    return *entry == 'a' ? ": a row filter cannot aggregate, or give several rows" : "";
}
