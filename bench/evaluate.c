/*
 * Usage: evaluate CAPTURE EXPRESSION ROWS ROUNDS
 * Evaluates an expression on the text values of a capture's first inserts. Prints the best CPU time of one
 * evaluation in nanoseconds, and how many rows were true.
 */
#include "support.h"

#include <walsift/walsift.h>

#include <string.h>

int main(int argc, char **argv)
{
    if (argc != 5)
        bench_fail("usage: evaluate CAPTURE EXPRESSION ROWS ROUNDS");
    walsift_bytes capture = read_whole_file(argv[1]);
    size_t rows = bench_number(argv[3]);
    walsift_error error;
    walsift_parser *parser;
    bench_check(walsift_parser_new(NULL, &parser, &error), &error);
    bench_check(walsift_parser_feed(parser, capture.data, capture.size, &error), &error);

    const walsift_relation *relation = NULL;
    walsift_value *values = NULL;
    for (size_t row = 0; row < rows;) {
        const walsift_event *event;
        if (walsift_parser_next(parser, &event, &error) != WALSIFT_OK)
            bench_fail("the capture has too few inserts");
        if (event->kind != WALSIFT_EVENT_INSERT)
            continue;
        relation = relation ? relation : walsift_relation_retain(event->relation);
        values = values ? values : calloc(rows * relation->column_count, sizeof *values);
        if (!values || event->relation != relation)
            bench_fail("the capture should hold one table");
        memcpy(values + row++ * relation->column_count, event->new_values,
               relation->column_count * sizeof *values);
    }

    walsift_expr *expr;
    walsift_program *program;
    walsift_evaluator *evaluator;
    bench_check(walsift_expr_new(argv[2], NULL, &expr, &error), &error);
    bench_check(walsift_program_new(expr, relation, NULL, &program, &error), &error);
    bench_check(walsift_evaluator_new(NULL, &evaluator, &error), &error);
    double best = 0;
    size_t passed = 0;
    for (size_t round = bench_number(argv[4]); round > 0; round--) {
        passed = 0;
        double start = cpu_seconds();
        for (size_t row = 0; row < rows; row++) {
            uint32_t truth;
            bench_check(walsift_evaluator_run(evaluator, program, values + row * relation->column_count,
                                              &truth, &error),
                        &error);
            passed += truth == WALSIFT_TRUTH_TRUE;
        }
        keep_best(&best, cpu_seconds() - start);
    }
    bench_report(best * 1e9 / (double)rows, "ns a row");
    bench_report((double)passed, "passed");
    walsift_evaluator_free(evaluator);
    walsift_program_free(program);
    walsift_expr_free(expr);
    walsift_relation_release(relation);
    walsift_parser_free(parser);
    free(values);
    return EXIT_SUCCESS;
}
