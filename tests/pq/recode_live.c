/* Text that the server cannot convert to UTF-8. */
#include "pq/client/recode.h"
#include "reader.h"

static const char *make_database(test_server *s, const char *encoding, PGconn **out)
{
    server_sql(s, "CREATE DATABASE \"%s\" ENCODING '%s' TEMPLATE template0", encoding, encoding);
    const char *name = format_text("dbname=%s client_encoding=UTF8", encoding);
    *out = server_connect(s, name);
    return format_text("%s %s", s->conninfo, name);
}

Test(recode, passes_a_byte_without_a_form_and_converts_the_rest)
{
    test_server *s = server_new(&(server_options){ .settings = "logical_decoding_work_mem = 64kB" });
    PGconn *db;
    const char *conninfo = make_database(s, "WIN1252", &db);
    connection_sql(db,
                   "CREATE TYPE \"état\" AS ENUM ('é'); CREATE TABLE \"café\" (id int PRIMARY KEY, \"prix€\" "
                   "text, e \"état\", note text);"
                   "ALTER TABLE \"café\" REPLICA IDENTITY FULL; CREATE PUBLICATION \"pé\" FOR ALL TABLES");
    connection_sql(db, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    connection_sql(
        db, "INSERT INTO \"café\" SELECT i, '5 €', 'é', CASE i WHEN 2000 THEN E'a\\x81' END FROM "
            "generate_series(1, 2000) i;"
            "UPDATE \"café\" SET \"prix€\" = 'Œuf' WHERE id = 2000; DELETE FROM \"café\" WHERE id = 1");
    const char *const modes[] = { "-n", s->version >= 14 ? "--binary --streaming" : "" };
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        connection_sql(db,
                       "SELECT pg_copy_logical_replication_slot('s', 'kept%zu'), "
                       "pg_copy_logical_replication_slot('s', 'all%zu')",
                       i, i);
        const char *tail = format_text("walsift-tail -d '%s' --publication pé -E %s %s", conninfo,
                                       server_lsn_text(s), modes[i]);
        const char *path = scratch_path(format_text("kept%zu", i));
        process_require_success(
            "a list", shell_run("%s -S kept%zu --table '\"café\" (id, \"prix€\", e)' -f %s", tail, i, path));
        const char *lines = file_read(path).data;
        cr_expect_eq(count_matches(lines, "{\"name\":\"prix€\",\"type\":\"text\",\"value\":\"5 €\"}"), 2002);
        cr_expect_eq(count_matches(lines, "\"Œuf\""), 1);
        cr_expect_eq(count_matches(lines, "\"table\":\"café\""), 2002);

        process_result stopped = shell_run("%s -S all%zu", tail, i);
        cr_expect(stopped.status == 1 && strstr(stopped.err.data, "column \"note\"") &&
                      strstr(stopped.err.data, "--on-error skip"),
                  "%s", stopped.err.data);
        process_result skipped = shell_run("%s -S all%zu --on-error skip", tail, i);
        cr_expect(skipped.status == 0 && count_matches(skipped.err.data, "skipped a row") == 2, "%s",
                  skipped.err.data);
    }
}

/* The characters of each encoding in which the server can fail. */
Test(recode, gives_the_servers_form_of_each_character)
{
    static const char *const encodings[] = { "WIN874",     "WIN1250",    "WIN1251",     "WIN1252", "WIN1253",
                                             "WIN1254",    "WIN1255",    "WIN1257",     "WIN1258", "LATIN3",
                                             "ISO_8859_6", "ISO_8859_7", "ISO_8859_8",  "EUC_CN",  "EUC_KR",
                                             "EUC_JP",     "EUC_TW",     "EUC_JIS_2004" };
    test_server *s = server_new(NULL);
    server_sql(s, "CREATE FUNCTION form(b bytea, e name) RETURNS text LANGUAGE plpgsql AS"
                  " 'BEGIN RETURN convert_from(b, e); EXCEPTION WHEN data_exception THEN RETURN NULL; END'");
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        bool is_wide = strncmp(encodings[i], "EUC", 3) == 0;
        PGresult *forms = PQexecParams(
            s->connection,
            format_text("SELECT b, f FROM generate_series(%s) n, unnest('{\"\"%s}'::text[]) p, decode(p || "
                        "to_hex(n), 'hex') b, form(b, '%s') f"
                        " WHERE f IS NOT NULL AND (p = '' OR length(f) = 1)",
                        is_wide ? "41377, 65278" : "128, 255", is_wide ? ",8f,8ea2" : "", encodings[i]),
            0, NULL, NULL, NULL, NULL, 1);
        walsift_allocator allocator = allocator_or_default(NULL);
        recoder r = { .out.allocator = &allocator };
        cr_assert(walsift_recoder_start(&r, encodings[i]) && PQntuples(forms) > 50, "%s", encodings[i]);
        blob wrong = { 0 };
        for (int row = 0; row < PQntuples(forms); row++) {
            char origin[40] = { 'w', [25] = 'O' };
            size_t size = (size_t)PQgetlength(forms, row, 0);
            memcpy(origin + 34, PQgetvalue(forms, row, 0), size);
            walsift_bytes payload = { origin, 35 + size };
            cr_assert_eq(walsift_recode_payload(&r, &payload, NULL), WALSIFT_OK);
            if (strcmp(payload.data + 34, PQgetvalue(forms, row, 1)) != 0)
                blob_printf(&wrong, " %s for %s", payload.data + 34, PQgetvalue(forms, row, 1));
        }
        cr_expect_eq(wrong.size, 0, "%s:%.300s", encodings[i], wrong.data);
        blob_free(&wrong);
        walsift_recoder_free(&r);
        PQclear(forms);
    }
}
