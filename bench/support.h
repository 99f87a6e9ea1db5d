/* What the benchmarks share. bench/run builds them, calls them and lays out their figures. */
#ifndef WALSIFT_BENCH_SUPPORT_H
#define WALSIFT_BENCH_SUPPORT_H

#include <walsift/base.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline _Noreturn void bench_fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(EXIT_FAILURE);
}

static inline walsift_status bench_check(walsift_status status, const walsift_error *error)
{
    if (status < 0)
        bench_fail(error->message);
    return status;
}

/* Prints one named value for bench/run. The name is a format. */
__attribute__((format(printf, 2, 3))) static inline void bench_report(double value, const char *name, ...)
{
    va_list arguments;
    va_start(arguments, name);
    vprintf(name, arguments);
    va_end(arguments);
    printf("\t%.12g\n", value);
}

static inline size_t bench_number(const char *argument)
{
    char *end;
    size_t number = strtoul(argument, &end, 10);
    if (end == argument || *end)
        bench_fail("an argument should be a number");
    return number;
}

/* Keeps the least time in `*best`, which starts as 0. */
static inline void keep_best(double *best, double spent)
{
    *best = *best == 0 || spent < *best ? spent : *best;
}

static inline double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Makes the compiler believe that the memory behind `pointer` is read. */
static inline void keep(const void *pointer)
{
    __asm__ volatile("" : : "r"(pointer) : "memory");
}

/* Of a frame in a whole capture. */
static inline size_t frame_size(const char *frame)
{
    const uint8_t *length = (const uint8_t *)frame + 1;
    return 1 + ((size_t)length[0] << 24 | (size_t)length[1] << 16 | (size_t)length[2] << 8 | length[3]);
}

static inline walsift_bytes read_whole_file(const char *path)
{
    FILE *file = fopen(path, "rbe");
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    char *data = size > 0 ? malloc((size_t)size) : NULL;
    if (!data || fseek(file, 0, SEEK_SET) != 0 || fread(data, 1, (size_t)size, file) != (size_t)size)
        bench_fail("cannot read the capture");
    fclose(file);
    return (walsift_bytes){ data, (size_t)size };
}

#endif
