/* Runs scripts and captures through a stream, or through stages wired by hand. */
#ifndef TESTS_STREAM_SCRIPTED_STREAM_H
#define TESTS_STREAM_SCRIPTED_STREAM_H

#include "pgoutput/captures.h"

typedef struct {
    walsift_stream_options stream; /* Its size is filled in. */
    const char *specs;             /* Separated by semicolons. */
    uint32_t decision;             /* On each row that the filter fails on; 0 stops there. */
    /* Sees each event that the stream gives. */
    void (*watch)(void *context, const walsift_event *event);
    void *context;
} stream_setup;

typedef struct {
    walsift_status status;
    walsift_error error;
    const char *words;
    walsift_stream_counters counters;
} scripted_result;

walsift_stream *scripted_stream_new(const stream_setup *r);

/* Feeds a capture, which may be empty, and takes events while there are any. */
scripted_result scripted_feed(const stream_setup *r, walsift_stream *stream, blob capture);

/* An offline stream over a whole capture. */
scripted_result scripted_run(const stream_setup *r, blob capture);

/*
 * The same through the stages' own functions, so with Position events. It gives only the suppressor's
 * counters.
 */
scripted_result scripted_run_stages(const stream_setup *r, blob capture);

typedef struct {
    const char *name;
    const char *specs;
    const char *script;
    const char *words;
    const char *message; /* Part of the error that it ends with; NULL if it ends well. */
} scripted_case;

/* Each case holds for the stages, for the stream, and for the stream with each allocation failing in turn. */
void scripted_expect_cases(stream_setup r, const scripted_case *cases, size_t count);

#endif
