/* Errors as people read them. */
#include "support/support.h"

#include <string.h>

#define TEN "0123456789"
#define SIXTY TEN TEN TEN TEN TEN TEN
#define TEN_SPACES "          "

Test(error_text, shows_the_code_and_the_place)
{
    static const struct {
        const char *name, *sqlstate;
        uint64_t offset;
        const char *text, *want;
    } rows[] = {
        { "a message alone", "", WALSIFT_NO_OFFSET, NULL, "bad" },
        { "an offset into the input", "08P01", 7, NULL, "bad (at byte offset 7) (SQLSTATE 08P01)" },
        { "a text without a place", "", WALSIFT_NO_OFFSET, "a = 1", "bad" },
        { "an offset past the text", "", 6, "a = 1", "bad" },
        { "a caret", "42601", 2, "a ! 1", "bad (SQLSTATE 42601)\nLINE 1: a ! 1\n          ^" },
        { "the end of the text", "", 3, "a =", "bad\nLINE 1: a =\n           ^" },
        { "the second of three lines", "", 5, "a\r\n= !\r\nb", "bad\nLINE 2: = !\n          ^" },
        { "characters of two bytes", "", 5, "éé !", "bad\nLINE 1: éé !\n           ^" },
        { "control characters", "", 4, "\t\033\xC2\x9B!", "bad\nLINE 1:    !\n           ^" },
        { "a long line", "", 70, TEN SIXTY SIXTY TEN,
          "bad\nLINE 1: ..." SIXTY SIXTY
          "...\n" TEN_SPACES TEN_SPACES TEN_SPACES TEN_SPACES TEN_SPACES TEN_SPACES TEN_SPACES " ^" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_error error = { rows[i].offset, WALSIFT_ERR_SYNTAX, .message = "bad" };
        char out[WALSIFT_ERROR_TEXT_SIZE];
        memcpy(error.sqlstate, rows[i].sqlstate, strlen(rows[i].sqlstate));
        cr_expect_str_eq(walsift_error_render(&error, rows[i].text, out), rows[i].want, "%s: %s",
                         rows[i].name, out);
    }
}

Test(error_text, fits_the_longest_message_with_text_that_is_not_utf8)
{
    walsift_error error = { 500, WALSIFT_ERR_SYNTAX, .sqlstate = "42601" };
    char text[1000] = "";
    char out[WALSIFT_ERROR_TEXT_SIZE];
    memset(error.message, 'm', sizeof error.message - 1);
    for (int byte = 'x'; byte <= 0x80; byte += 0x80 - 'x') {
        memset(text, byte, sizeof text - 1);
        walsift_error_render(&error, text, out);
        cr_expect_eq(out[strlen(out) - 1], '^', "with byte %d", byte);
    }
}
