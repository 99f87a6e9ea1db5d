#include "expr/checksum.h"

#include "base/crc32c.h"
#include "expr/syntax.h"

#include <string.h>

uint32_t walsift_spec_checksum(uint32_t checksum, const walsift_spec *spec)
{
    const char *text = walsift_spec_text(spec);
    checksum = walsift_crc32c(checksum, text, strlen(text) + 1);

    /* Every row filter of a spec has the same parameters. */
    const walsift_expr *where = NULL;
    for (uint32_t i = 0; !where && walsift_spec_table_at(spec, i); i++)
        where = walsift_spec_table_at(spec, i)->where;
    for (uint32_t i = 0; where && i < where->parameter_count; i++) {
        const char *value = where->parameters[i] ? where->parameters[i] : "\xFF"; /* No UTF-8 text is that. */
        checksum = walsift_crc32c(checksum, value, strlen(value) + 1);
    }
    return checksum;
}
