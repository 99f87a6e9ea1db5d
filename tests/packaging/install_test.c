/* What a user gets from `meson install`. */
#include "packaging/installed.h"
#include "support/support.h"

#include <string.h>
#include <walsift/base.h>

#define CONSUMER "'" SOURCE_ROOT "/tests/packaging/consumer'"
#define STRICT "-Wall -Wextra -Wpedantic -Werror"

static void expect_version(const char *command)
{
    expect_same_lines(command, in_scratch(command), format_text("%s\n", walsift_version()));
}

Test(packaging, the_headers_have_the_version_of_the_build)
{
    int number = WALSIFT_VERSION_NUMBER;
    cr_expect_str_eq(walsift_version(),
                     format_text("%d.%d.%d", number / 10000, number / 100 % 100, number % 100));
}

Test(packaging, each_installed_header_compiles_alone_as_c_and_cxx)
{
    install_build();
    const char *count = in_scratch("for header in $(find installed -name '*.h'); do name=${header##*/}; "
                                   "printf '#include <walsift/%s>\\n' $name $name >$name.c; echo 'int "
                                   "unused;' >>$name.c; done; ls *.h.c | wc -l");
    expect_same_lines("headers", count, in_scratch("ls '" SOURCE_ROOT "'/include/walsift/*.h | wc -l"));
    in_scratch("cc -std=c11 " STRICT " -fsyntax-only $(pkg-config --cflags walsift-pq) *.h.c");
    in_scratch("c++ -x c++ -std=c++11 " STRICT " -fsyntax-only $(pkg-config --cflags walsift-pq) *.h.c");
}

Test(packaging, each_program_has_a_manual_page_with_all_its_options)
{
    install_build();
    const char *options = "grep -o -- ' --[a-z][a-z0-9-]*' | sort -u";
    expect_same_lines(
        "options",
        in_scratch(format_text(
            "for p in $(find installed -path '*/bin/*' | sort); do sed 's/\\\\f./ /g; s/\\\\-/-/g' "
            "$(find installed -path \"*/man1/${p##*/}.1\") </dev/null | %s; done",
            options)),
        in_scratch(format_text("for p in $(find installed -path '*/bin/*' | sort); do $p --help | %s; done",
                               options)));
}

Test(packaging, programs_build_with_pkg_config_alone)
{
    const char *libdir = install_build();
    expect_version("pkg-config --modversion walsift");
    expect_same_lines("requires", in_scratch("pkg-config --print-requires walsift-pq | cut -d' ' -f1"),
                      "walsift\n");
    expect_version("cc " CONSUMER "/core.c $(pkg-config --cflags --libs walsift) && ./a.out");
    expect_version("cc " CONSUMER "/client.c $(pkg-config --cflags --libs walsift-pq) && ./a.out");
    expect_version("c++ -x c++ " CONSUMER "/client.c $(pkg-config --cflags --libs walsift-pq) && ./a.out");
    in_scratch("$(find installed -name walsift-dump) --help");

    /* The whole archive, so that each library that any part of it needs must be in the flags. */
    in_scratch(format_text("rm '%s'/libwalsift*.so*", libdir));
    expect_version("cc -static " CONSUMER "/core.c -Wl,--whole-archive -lwalsift -Wl,--no-whole-archive "
                   "$(pkg-config --static --cflags --libs walsift) && ./a.out");
    expect_version("cc " CONSUMER "/client.c $(pkg-config --static --cflags --libs walsift-pq) && ./a.out");
}
