#include "expr/icu.h"

const char *walsift_icu_open(const char *locale, const char *version, collation *out)
{
    (void)locale;
    (void)version;
    (void)out;
    return "it is ICU's, and walsift was built without ICU";
}
