/*
 * Usage: wal FOLDER NAME, or wal FOLDER open TRANSACTIONS
 *
 * Each subfolder of FOLDER holds segments, and their first and last LSN in the file "range". The first form
 * reads and tracks one subfolder once. The second compares open-0, open-1 and open-64, which were written
 * with that many catalog-changing transactions open. All times are CPU time.
 */
#include "support.h"

#include <walsift/tracker.h>

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum {
    ROUNDS = 9,
    SLICE = 2000, /* Transactions timed at once. */
    MOST_SLICES = 500,
    CASES = 4,
    TRANSACTION_MANAGER = 1
};

typedef struct {
    char path[PATH_MAX];
    char start[WALSIFT_LSN_TEXT_SIZE];
    char end[WALSIFT_LSN_TEXT_SIZE];
    walsift_wal_segment segment;
} workload;

typedef struct {
    const workload *workload;
    walsift_wal_reader *reader;
    walsift_tracker *tracker;
    const char *memory; /* All of the WAL, or NULL to read the files. */
    size_t memory_size;
    int file;
    walsift_lsn file_start;
} reading;

typedef struct {
    double seconds[ROUNDS][MOST_SLICES][CASES];
} timings;

static walsift_error error;

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "failed: %s. %s\n", what, error.message);
        exit(1);
    }
}

static walsift_lsn lsn_of(const char *text)
{
    walsift_lsn lsn = 0;
    require(walsift_lsn_parse(text, &lsn, &error) == WALSIFT_OK, text);
    return lsn;
}

/* The generated WAL has timeline 1 and initdb's segments of 16 MiB. */
static int open_segment(const workload *w, walsift_lsn lsn)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%.4000s/00000001%08X%08X", w->path, (unsigned)(lsn >> 32),
             (unsigned)(lsn >> 24 & 0xFF));
    int file = open(path, O_RDONLY | O_CLOEXEC);
    require(file >= 0, path);
    return file;
}

static workload open_workload(const char *folder, const char *name)
{
    workload w;
    char path[PATH_MAX + 32];
    snprintf(w.path, sizeof w.path, "%s/%s", folder, name);
    snprintf(path, sizeof path, "%s/range", w.path);
    FILE *range = fopen(path, "re");
    require(range && fscanf(range, "%17s %17s", w.start, w.end) == 2, path);
    fclose(range);
    char header[WALSIFT_WAL_HEADER_SIZE];
    w.segment.struct_size = sizeof w.segment;
    int file = open_segment(&w, lsn_of(w.start));
    require(read(file, header, sizeof header) == sizeof header &&
                walsift_wal_identify(header, sizeof header, &w.segment, &error) == WALSIFT_OK,
            w.path);
    close(file);
    return w;
}

static void begin_reading(reading *r)
{
    r->file = -1;
    require(walsift_wal_reader_new(&r->workload->segment, NULL, &r->reader, &error) == WALSIFT_OK &&
                walsift_tracker_new(NULL, &r->tracker, &error) == WALSIFT_OK,
            "starting");
}

static void end_reading(reading *r)
{
    walsift_wal_reader_free(r->reader);
    walsift_tracker_free(r->tracker);
    if (r->file >= 0)
        close(r->file);
}

static walsift_status feed(reading *r)
{
    static char chunk[128 * 1024];
    if (r->memory)
        return walsift_wal_reader_feed(r->reader, r->workload->segment.lsn, r->memory, r->memory_size,
                                       &error);
    walsift_lsn lsn = walsift_wal_reader_get_state(r->reader)->wanted;
    walsift_lsn offset = lsn % r->workload->segment.segment_size;
    if (r->file < 0 || r->file_start != lsn - offset) {
        if (r->file >= 0)
            close(r->file);
        r->file = open_segment(r->workload, lsn);
        r->file_start = lsn - offset;
    }
    ssize_t size = pread(r->file, chunk, sizeof chunk, (off_t)offset);
    require(size > 0, "reading");
    return walsift_wal_reader_feed(r->reader, lsn, chunk, (size_t)size, &error);
}

/* Reads and tracks until `commits` have passed or `end` is reached, and returns the seconds taken. */
static double track(reading *r, size_t commits, walsift_lsn end)
{
    const walsift_wal_reader_state *progress = walsift_wal_reader_get_state(r->reader);
    double start = cpu_seconds();
    while (commits > 0 && progress->next_record < end) {
        const walsift_wal_record *record = NULL;
        const walsift_catalog_change *change = NULL;
        walsift_status status = walsift_wal_reader_next(r->reader, &record, &error);
        if (status == WALSIFT_OK) {
            status = walsift_tracker_push(r->tracker, record, &error);
            walsift_tracker_next(r->tracker, &change, NULL);
            commits -= record->resource_manager == TRANSACTION_MANAGER && (record->info & 0x70) == 0;
        } else if (status == WALSIFT_AGAIN) {
            status = feed(r);
        }
        require(status == WALSIFT_OK, "tracking");
    }
    return cpu_seconds() - start;
}

static void read_once(const char *folder, const char *name)
{
    workload w = open_workload(folder, name);
    reading r = { .workload = &w };
    begin_reading(&r);
    bench_report(track(&r, SIZE_MAX, lsn_of(w.end)), "seconds");
    bench_report((double)(lsn_of(w.end) - w.segment.lsn), "bytes");
    end_reading(&r);
}

static void load(reading *r)
{
    const workload *w = r->workload;
    size_t segment_size = w->segment.segment_size;
    r->memory_size =
        (size_t)((lsn_of(w->end) - w->segment.lsn + segment_size - 1) / segment_size * segment_size);
    char *memory = malloc(r->memory_size);
    require(memory != NULL, "allocating");
    for (size_t at = 0; at < r->memory_size; at += segment_size) {
        int file = open_segment(w, w->segment.lsn + at);
        require(read(file, memory + at, segment_size) == (ssize_t)segment_size, "reading");
        close(file);
    }
    r->memory = memory;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/*
 * The median over the first slices of all rounds: of a case's seconds, or of their ratio to the first case's.
 */
static double median(const timings *t, size_t slices, size_t which)
{
    static double values[MOST_SLICES * ROUNDS];
    for (size_t i = 0; i < slices * ROUNDS; i++) {
        const double *cases = t->seconds[i % ROUNDS][i / ROUNDS];
        values[i] = which ? cases[which] / cases[0] : cases[0];
    }
    qsort(values, slices * ROUNDS, sizeof *values, compare_doubles);
    return values[slices * ROUNDS / 2];
}

/* The cases take turns within a millisecond, so that whatever else the machine does slows them alike. */
static void time_round(reading *readings, const size_t *open, double (*seconds)[CASES], size_t slices,
                       size_t round)
{
    for (size_t i = 0; i < CASES; i++) {
        begin_reading(&readings[i]);
        /* Up to the first commit come the open transactions' own records, which are no overhead. */
        track(&readings[i], 1, UINT64_MAX);
    }
    for (size_t step = 0; step < slices * CASES; step++) {
        size_t slice = step / CASES;
        size_t i = (step + slice + round) % CASES;
        seconds[slice][i] = track(&readings[i], SLICE - (slice == 0), UINT64_MAX);
    }
    for (size_t i = 0; i < CASES; i++) {
        require(walsift_xid_set_count(walsift_tracker_xids(readings[i].tracker)) == open[i],
                "the set's size");
        end_reading(&readings[i]);
    }
}

/*
 * From memory, so that the cost of reading files does not dilute the overhead. The last case shows the noise.
 */
static void compare_open_transactions(const char *folder, size_t slices)
{
    static const size_t open[CASES] = { 0, 1, 64, 0 };
    static timings t;
    workload workloads[CASES];
    reading readings[CASES];
    for (size_t i = 0; i < CASES; i++) {
        char name[32];
        snprintf(name, sizeof name, "open-%zu", open[i]);
        workloads[i] = open_workload(folder, name);
        readings[i] = (reading){ .workload = &workloads[i] };
        load(&readings[i]);
    }
    for (size_t round = 0; round < ROUNDS; round++)
        time_round(readings, open, t.seconds[round], slices, round);

    const size_t parts[] = { slices / 10, slices / 2, slices };
    for (size_t part = 0; part < sizeof parts / sizeof *parts; part++) {
        size_t count = parts[part];
        bench_report(median(&t, count, 0) * (double)count, "%zu seconds", count * SLICE);
        for (size_t i = 1; i < CASES; i++)
            bench_report(median(&t, count, i), "%zu ratio with %zu open", count * SLICE, open[i]);
    }
    for (size_t i = 0; i < CASES; i++)
        free((void *)readings[i].memory);
}

int main(int argc, char **argv)
{
    size_t slices = argc == 4 && strcmp(argv[2], "open") == 0 ? bench_number(argv[3]) / SLICE : 0;
    if (argc == 3)
        read_once(argv[1], argv[2]);
    else if (slices >= 10 && slices <= MOST_SLICES)
        compare_open_transactions(argv[1], slices);
    else
        bench_fail("usage: wal FOLDER NAME, or wal FOLDER open TRANSACTIONS, from 20,000 to 1,000,000");
    return EXIT_SUCCESS;
}
