/* Runs each test in a process of its own, and sums up as Criterion does. */
#include "criterion/criterion.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

static plain_test *tests;

void plain_add(plain_test *test)
{
    LL_PREPEND(tests, test);
}

__attribute__((format(printf, 4, 5))) void plain_check(bool holds, const char *file, int line,
                                                       const char *format, ...)
{
    if (holds)
        return;
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: check failed. ", file, line);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

int main(void)
{
    int tested = 0;
    int passing = 0;
    for (const plain_test *test = tests; test; test = test->next, tested++) {
        pid_t child = fork();
        if (child == 0) {
            test->run();
            exit(EXIT_SUCCESS);
        }
        int status = -1;
        if (child > 0 && waitpid(child, &status, 0) == child && status == 0)
            passing++;
        else
            fprintf(stderr, "[FAIL] %s\n", test->name);
    }
    printf("Synthesis: Tested: %d | Passing: %d\n", tested, passing);
    return tested == passing ? EXIT_SUCCESS : EXIT_FAILURE;
}
