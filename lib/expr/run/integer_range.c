#include "expr/integer_range.h"

#include "expr/program.h"

bool walsift_program_integer_range(const walsift_program *program, integer_range *out)
{
    if (program->entry >= MAX_QUICK_TESTS)
        return false;
    const quick_test *test = &program->tests[program->entry];
    bool inside = test->on_true == EXIT_TRUE && test->on_false == EXIT_FALSE;
    bool outside = test->on_true == EXIT_FALSE && test->on_false == EXIT_TRUE;
    if (test->kind != QUICK_INTEGER || !(inside || outside))
        return false;
    *out = (integer_range){ test->column, inside, (int64_t)test->range.low,
                            (int64_t)(test->range.low + test->range.span) };
    return out->low <= out->high;
}
