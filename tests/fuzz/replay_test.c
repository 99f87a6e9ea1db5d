/* Runs the corpus through the fuzz targets. A corpus file holds inputs, each after its size as a u32. */
#include "fuzz/fuzz.h"
#include "support/support.h"

static void replay(const char *target)
{
    blob corpus = file_read(format_text("%s/tests/fuzz/corpus/%s", SOURCE_ROOT, target));
    size_t count = 0;
    for (cursor c = cursor_over(corpus.data, corpus.size); cursor_left(&c) > 0; count++) {
        uint32_t size = cursor_u32(&c);
        const uint8_t *input = cursor_take(&c, size);
        if (!input)
            fail_test("the corpus of %s is cut off", target);
        fuzz_label_input(format_text("input %zu of %s", count, target));
        fuzz_run(target, input, size);
    }
    cr_expect_gt(count, 0);
}

Test(fuzz, copy)
{
    replay("copy");
}

Test(fuzz, expr)
{
    replay("expr");
}

Test(fuzz, forms)
{
    replay("forms");
}

Test(fuzz, parsers)
{
    replay("parsers");
}

Test(fuzz, state)
{
    replay("state");
}

Test(fuzz, stream)
{
    replay("stream");
}

Test(fuzz, values)
{
    replay("values");
}

Test(fuzz, wal)
{
    replay("wal");
}
