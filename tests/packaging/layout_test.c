/* What may depend on what. */
#include "packaging/installed.h"
#include "support/support.h"

#include <string.h>

#define CORE_LIBRARY "'" BUILD_ROOT "/lib/libwalsift.so'"

/* The lines of a command's output that do not match an extended regular expression. There must be output. */
static void expect_only(const char *command, const char *allowed)
{
    const char *all = in_scratch(command);
    cr_expect(*all, "no output from %s", command);
    expect_same_lines(command, process_run(ARGS("grep", "-vE", allowed), blob_of(all)).out.data, "");
}

/* Each row of the table in docs/architecture.md is "| `folder/` | job | folders that it may use |". */
Test(packaging, folders_include_only_what_the_architecture_allows)
{
    const char *table =
        in_scratch("sed -nE 's/^\\| `([a-z]+)\\/` \\|.*\\| ([a-z, ]+) \\|$/\\1, \\2/p' '" SOURCE_ROOT
                   "/docs/architecture.md' | sed 's/, /|/g'");
    size_t count = 0;
    for (const char *row = table; *row; row += strcspn(row, "\n") + 1, count++)
        expect_only(
            format_text("grep -r '^# *include \"' '%s/lib/%.*s'", SOURCE_ROOT, (int)strcspn(row, "|"), row),
            format_text("include \"(%.*s)/[a-z0-9_/]*\\.h\"", (int)strcspn(row, "\n"), row));
    expect_same_lines("folders", in_scratch("ls -d '" SOURCE_ROOT "'/lib/*/ | wc -l"),
                      format_text("%zu\n", count));
}

Test(packaging, public_headers_and_examples_use_nothing_private)
{
    expect_only("grep -r '^# *include' '" SOURCE_ROOT "/include'",
                "<(walsift/[a-z_]+|stdbool|stddef|stdint)\\.h>");
    expect_only(
        "grep -rh '^# *include \"' '" SOURCE_ROOT "/examples' | cut -d'\"' -f2 | while read -r name; do "
        "find '" SOURCE_ROOT "/examples' -path \"*/${name#../}\" | grep . || echo \"outside: $name\"; done",
        "^/");
}

Test(packaging, the_core_links_only_the_c_library_and_the_icu_that_it_was_built_with)
{
    expect_only("readelf -d " CORE_LIBRARY " | grep NEEDED",
                WALSIFT_HAS_ICU ? "\\[(libc|libm|ld-linux[^.]*|libicu(i18n|uc))\\.so"
                                : "\\[(libc|libm|ld-linux[^.]*)\\.so");
}

Test(packaging, the_core_has_no_sockets_clocks_threads_signals_or_output)
{
    const char *called = in_scratch("nm -Du " CORE_LIBRARY);
    const char *banned =
        " (__)?(socket|connect|poll|select|time|clock_gettime|gettimeofday|localtime(_r)?|mktime|"
        "pthread_create|signal|sigaction|_?exit|printf|puts|perror|stdout|stderr|setlocale)(_chk)?(@|$)";
    cr_expect(strstr(called, "realloc"));
    expect_same_lines("calls", process_run(ARGS("grep", "-E", banned), blob_of(called)).out.data, "");
}

Test(packaging, the_core_has_no_mutable_globals)
{
    expect_only("objdump -t '" BUILD_ROOT "/lib/libwalsift.a' | grep ' O '",
                " O \\.(rodata|data\\.rel\\.ro)");
}

Test(packaging, static_libraries_define_only_prefixed_symbols)
{
    expect_only("find '" BUILD_ROOT "/lib' -name 'libwalsift*.a' -exec nm -Ag --defined-only {} ';'",
                " walsift_[a-z0-9_]+$");
}
