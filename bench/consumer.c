/*
 * Usage: consumer raw|view|view-unfetched|copy CONNINFO SLOT END
 * Reads three columns of each row of the publication "p" up to END, from events or from a consumer's steps.
 */
#include "support.h"

#include <string.h>
#include <walsift/consumer.h>

static walsift_error error;

static void read_by_index(walsift_value_reader *reader, const walsift_event *row)
{
    const walsift_column *const *columns = row->relation->columns;
    int64_t id, total;
    walsift_bytes note;
    walsift_value_reader_reset(reader);
    bench_check(walsift_value_int64(reader, columns[0], &row->new_values[0], &id, &error), &error);
    bench_check(walsift_value_int64(reader, columns[1], &row->new_values[1], &total, &error), &error);
    bench_check(walsift_value_text(reader, columns[2], &row->new_values[2], &note, &error), &error);
}

static size_t take_events(const walsift_client_options *options)
{
    walsift_client *client;
    walsift_value_reader *reader;
    bench_check(walsift_client_new(options, &client, &error), &error);
    bench_check(walsift_value_reader_new(NULL, &reader, &error), &error);
    size_t rows = 0;
    for (const walsift_event *event;
         bench_check(walsift_client_wait(client, -1, &event, &error), &error) == WALSIFT_OK;) {
        if (event->new_values)
            read_by_index(reader, event);
        if (event->position)
            bench_check(walsift_client_ack(client, event->position, &error), &error);
        rows += event->new_values != NULL;
    }
    walsift_value_reader_free(reader);
    walsift_client_free(client);
    return rows;
}

static void read_by_name(walsift_row *row)
{
    int64_t id, total;
    walsift_bytes note;
    bench_check(walsift_field_int64(row, "id", &id, &error), &error);
    bench_check(walsift_field_int64(row, "total", &total, &error), &error);
    bench_check(walsift_field_text(row, "note", &note, &error), &error);
}

static size_t take_steps(const walsift_client_options *client, uint32_t flags)
{
    walsift_consumer_options options = { sizeof options, flags, .client = client };
    walsift_consumer *consumer;
    bench_check(walsift_consumer_new(&options, &consumer, &error), &error);
    size_t rows = 0;
    for (const walsift_step *step;
         bench_check(walsift_consumer_next(consumer, -1, &step, &error), &error) == WALSIFT_OK;) {
        if (step->kind == WALSIFT_STEP_PUT)
            read_by_name(step->row);
        if (step->kind == WALSIFT_STEP_COMMIT)
            bench_check(walsift_consumer_commit(consumer, &error), &error);
        rows += step->kind == WALSIFT_STEP_PUT;
    }
    walsift_consumer_free(consumer);
    return rows;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        bench_fail("usage: consumer raw|view|view-unfetched|copy CONNINFO SLOT END");
    walsift_stream_options stream = WALSIFT_INIT(walsift_stream_options);
    bench_check(walsift_lsn_parse(argv[4], &stream.end_lsn, &error), &error);
    walsift_client_options client = { .struct_size = sizeof client,
                                      .conninfo = argv[2],
                                      .slot = argv[3],
                                      .publications = (const char *[]){ "p" },
                                      .publication_count = 1,
                                      .stream = &stream };
    uint32_t flags = (strcmp(argv[1], "copy") == 0 ? 0U : WALSIFT_CONSUMER_NO_COPY) |
                     (strcmp(argv[1], "view-unfetched") == 0 ? WALSIFT_CONSUMER_KEEP_UNCHANGED : 0U);
    bench_report((double)(strcmp(argv[1], "raw") == 0 ? take_events(&client) : take_steps(&client, flags)),
                 "rows");
    return 0;
}
