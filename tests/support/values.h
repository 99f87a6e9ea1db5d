/* Initializers of walsift_value. */
#ifndef TESTS_SUPPORT_VALUES_H
#define TESTS_SUPPORT_VALUES_H

#include <walsift/event.h>

#define TEXT(literal)                                                                                        \
    {                                                                                                        \
        literal, sizeof(literal) - 1, WALSIFT_VALUE_TEXT                                                     \
    }
#define BINARY(literal)                                                                                      \
    {                                                                                                        \
        literal, sizeof(literal) - 1, WALSIFT_VALUE_BINARY                                                   \
    }
#define SQL_NULL                                                                                             \
    {                                                                                                        \
        NULL, 0, WALSIFT_VALUE_NULL                                                                          \
    }
#define UNCHANGED                                                                                            \
    {                                                                                                        \
        NULL, 0, WALSIFT_VALUE_UNCHANGED                                                                     \
    }
#define NOT_SENT                                                                                             \
    {                                                                                                        \
        NULL, 0, WALSIFT_VALUE_NOT_SENT                                                                      \
    }

#endif
