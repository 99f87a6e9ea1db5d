/*
 * Usage: fields CAPTURE ROUNDS INTEGER_COLUMN INTEGER_COLUMN TEXT_COLUMN
 * Passes a capture of inserts through a stream, and reads three columns of each row: by index with
 * walsift/value.h, and by name with walsift/field.h. Prints the best CPU time a row of each, in nanoseconds.
 */
#include "support.h"

#include <walsift/walsift.h>

enum {
    READS = 3
};

typedef struct {
    char **names;
    int32_t indexes[READS]; /* Of the latest Relation event's table. */
    walsift_value_reader *reader;
    walsift_fields *fields;
} consumer;

/* Returns a sum of what it read. */
typedef int64_t row_reader(const consumer *c, const walsift_event *event);

static walsift_error error;

static int64_t read_by_index(const consumer *c, const walsift_event *event)
{
    const walsift_column *const *columns = event->relation->columns;
    const walsift_value *values = event->new_values;
    const int32_t *at = c->indexes;
    int64_t numbers[2] = { 0 };
    walsift_bytes text = { 0 };
    walsift_value_reader_reset(c->reader);
    bench_check(walsift_value_int64(c->reader, columns[at[0]], &values[at[0]], &numbers[0], &error), &error);
    bench_check(walsift_value_int64(c->reader, columns[at[1]], &values[at[1]], &numbers[1], &error), &error);
    bench_check(walsift_value_text(c->reader, columns[at[2]], &values[at[2]], &text, &error), &error);
    return numbers[0] + numbers[1] + (int64_t)text.size;
}

static int64_t read_by_name(const consumer *c, const walsift_event *event)
{
    int64_t numbers[2];
    walsift_bytes text;
    walsift_row *row = walsift_fields_row(c->fields, event);
    bench_check(walsift_field_int64(row, c->names[0], &numbers[0], &error), &error);
    bench_check(walsift_field_int64(row, c->names[1], &numbers[1], &error), &error);
    bench_check(walsift_field_text(row, c->names[2], &text, &error), &error);
    return numbers[0] + numbers[1] + (int64_t)text.size;
}

static void find_columns(consumer *c, const walsift_relation *table)
{
    for (size_t i = 0; i < READS; i++) {
        c->indexes[i] = walsift_relation_find_column(table, c->names[i]);
        if (c->indexes[i] < 0)
            bench_fail("a table lacks one of the columns");
    }
}

static int64_t consume(consumer *c, walsift_bytes capture, row_reader *read, double *best)
{
    walsift_stream_options options = { sizeof options, WALSIFT_STREAM_OFFLINE,
                                       .policy = WALSIFT_POLICY_FAIL };
    walsift_stream *stream;
    bench_check(walsift_stream_new(&options, &stream, &error), &error);
    int64_t sum = 0;
    size_t rows = 0;
    double start = cpu_seconds();
    bench_check(walsift_stream_feed(stream, capture.data, capture.size, &error), &error);
    for (const walsift_event *event;
         bench_check(walsift_stream_next(stream, &event, &error), &error) == WALSIFT_OK;) {
        if (event->kind == WALSIFT_EVENT_RELATION)
            find_columns(c, event->relation);
        if (event->kind == WALSIFT_EVENT_INSERT) {
            sum += read(c, event);
            rows++;
        }
    }
    keep_best(best, (cpu_seconds() - start) * 1e9 / (double)rows);
    walsift_stream_free(stream);
    return sum;
}

int main(int argc, char **argv)
{
    if (argc != 3 + READS)
        bench_fail("usage: fields CAPTURE ROUNDS INTEGER_COLUMN INTEGER_COLUMN TEXT_COLUMN");
    walsift_bytes capture = read_whole_file(argv[1]);
    consumer c = { .names = argv + 3 };
    bench_check(walsift_value_reader_new(NULL, &c.reader, &error), &error);
    bench_check(walsift_fields_new(NULL, &c.fields, &error), &error);
    double by_index = 0;
    double by_name = 0;
    for (size_t round = bench_number(argv[2]); round > 0; round--) {
        if (consume(&c, capture, read_by_index, &by_index) != consume(&c, capture, read_by_name, &by_name))
            bench_fail("the two ways read different values");
    }
    bench_report(by_index, "by index");
    bench_report(by_name, "by name");
    walsift_fields_free(c.fields);
    walsift_value_reader_free(c.reader);
    return EXIT_SUCCESS;
}
