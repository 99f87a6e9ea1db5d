/*
 * Usage: xid MEMBERS SPACING ROUNDS
 * Prints the best CPU time of a lookup in the xid set and of bsearch(), in nanoseconds. Hits and misses are
 * mixed at random.
 */
#include "support.h"

#include <walsift/xid.h>

enum {
    QUERIES = 1 << 18
};

typedef struct {
    walsift_xid_set *set;
    uint32_t *sorted;
    size_t count;
    uint32_t queries[QUERIES];
} sample;

static uint32_t random_below(uint64_t *state, size_t limit)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)((*state >> 32) * limit >> 32);
}

static int compare_xids(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a;
    uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

static size_t hits_in_set(const sample *s)
{
    size_t hits = 0;
    for (size_t i = 0; i < QUERIES; i++)
        hits += walsift_xid_set_contains(s->set, s->queries[i]);
    return hits;
}

static size_t hits_in_array(const sample *s)
{
    size_t hits = 0;
    for (size_t i = 0; i < QUERIES; i++)
        hits += bsearch(&s->queries[i], s->sorted, s->count, sizeof *s->sorted, compare_xids) != NULL;
    return hits;
}

/* Keeps the least nanoseconds per lookup in `*best`. */
static size_t measure(size_t (*run)(const sample *), const sample *s, double *best)
{
    double start = cpu_seconds();
    size_t hits = run(s);
    keep_best(best, (cpu_seconds() - start) * 1e9 / QUERIES);
    return hits;
}

/* One member in each `spacing` xids. Half of the queries are members, and half lie between them. */
static bool fill(sample *s, uint32_t spacing)
{
    uint64_t state = 1;
    for (size_t i = 0; i < s->count; i++) {
        s->sorted[i] = 1000 + (uint32_t)i * spacing + random_below(&state, spacing / 2) * 2;
        if (walsift_xid_set_add(s->set, s->sorted[i], NULL) != WALSIFT_OK)
            return false;
    }
    for (size_t i = 0; i < QUERIES; i++) {
        uint32_t member = random_below(&state, s->count);
        s->queries[i] = random_below(&state, 2)
                            ? s->sorted[member]
                            : (1000 + member * spacing + random_below(&state, spacing)) | 1;
    }
    return true;
}

int main(int argc, char **argv)
{
    static sample s;
    if (argc != 4)
        bench_fail("usage: xid MEMBERS SPACING ROUNDS");
    s.count = bench_number(argv[1]);
    s.sorted = calloc(s.count, sizeof *s.sorted);
    if (walsift_xid_set_new(NULL, &s.set, NULL) != WALSIFT_OK || !s.sorted ||
        !fill(&s, (uint32_t)bench_number(argv[2])))
        bench_fail("out of memory");
    double ours = 0;
    double theirs = 0;
    for (size_t round = bench_number(argv[3]); round > 0; round--) {
        if (measure(hits_in_set, &s, &ours) != measure(hits_in_array, &s, &theirs))
            bench_fail("the set and bsearch() disagree");
    }
    bench_report(ours, "walsift");
    bench_report(theirs, "bsearch");
    walsift_xid_set_free(s.set);
    free(s.sorted);
    return EXIT_SUCCESS;
}
