/* What a client refuses before it connects. */
#include "support/support.h"

#include <string.h>
#include <walsift/pq.h>

static walsift_status try_options(walsift_client_options options, walsift_error *error)
{
    walsift_client *client;
    options.struct_size = sizeof options;
    walsift_status status = walsift_client_new(&options, &client, error);
    cr_expect_eq(client != NULL, status == WALSIFT_OK);
    walsift_client_free(client);
    return status;
}

Test(client_options, are_checked)
{
    const char *const *p = ARGS("p");
    const walsift_stream_options offline = { .struct_size = sizeof offline, .flags = WALSIFT_STREAM_OFFLINE };
    const walsift_stream_options damaged = { .struct_size = sizeof damaged, .checkpoint = { "WSCP", 4 } };
    const struct {
        const char *words;
        walsift_status status;
        walsift_client_options options;
    } rows[] = {
        { "slot's name is required", WALSIFT_ERR_USAGE, { .publications = p, .publication_count = 1 } },
        { "cannot name a slot",
          WALSIFT_ERR_USAGE,
          { .slot = "Upper", .publications = p, .publication_count = 1 } },
        { "cannot name a slot",
          WALSIFT_ERR_USAGE,
          { .slot = format_text("%064d", 0), .publications = p, .publication_count = 1 } },
        { "at least one publication", WALSIFT_ERR_USAGE, { .slot = "s" } },
        { "name is empty",
          WALSIFT_ERR_USAGE,
          { .slot = "s", .publications = ARGS(""), .publication_count = 1 } },
        { "unknown to walsift", WALSIFT_ERR_UNSUPPORTED, { .flags = 1U << 31 } },
        { "unknown to walsift", WALSIFT_ERR_UNSUPPORTED, { .slot_flags = 1U << 31 } },
        { "WALSIFT_STREAM_TWO_PHASE",
          WALSIFT_ERR_USAGE,
          { .slot = "s", .publications = p, .publication_count = 1, .slot_flags = WALSIFT_SLOT_TWO_PHASE } },
        { "offline",
          WALSIFT_ERR_USAGE,
          { .slot = "s", .publications = p, .publication_count = 1, .stream = &offline } },
        { "checkpoint",
          WALSIFT_ERR_CORRUPT,
          { .slot = "s", .publications = p, .publication_count = 1, .stream = &damaged } },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_error error = { 0 };
        cr_expect_eq(try_options(rows[i].options, &error), rows[i].status, "%s: %s", rows[i].words,
                     error.message);
        cr_expect(strstr(error.message, rows[i].words), "%s: %s", rows[i].words, error.message);
    }
}

Test(client_options, refuse_a_conninfo_only_if_it_is_malformed_or_has_spilled_its_password)
{
    static const struct {
        const char *conninfo;
        bool refused;
    } rows[] = {
        { "shop", false },
        { "sales@shop", false },
        { "user=me@corp password='a password=b:c@d' host=::1", false },
        { "dbname=a@b password=x://y", false },
        { "postgres://me:secret@db/sales%40shop", false },
        { "postgres://me:s%40cret@db:5432/shop?application_name=a@b", false },
        { "postgres://db:5432/shop?user=me@corp&password=secret", false },
        { "postgres://me:secret@%40abstract/shop", false },
        { "hots=db", true },
        { "me:secret@db/shop", true },
        { "postgres://me:x@secret@db/shop", true },
        { "host=db,password=secret", true },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_error error = { 0 };
        walsift_client_options options = {
            .conninfo = rows[i].conninfo, .slot = "s", .publications = ARGS("p"), .publication_count = 1
        };
        cr_expect_eq(try_options(options, &error), rows[i].refused ? WALSIFT_ERR_USAGE : WALSIFT_OK, "%s",
                     rows[i].conninfo);
        cr_expect_null(strstr(error.message, "secret"), "%s", error.message);
    }
}
