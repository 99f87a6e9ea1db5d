#include "fixture.h"

#include <string.h>

const walsift_relation *fixture_relation(void)
{
    const walsift_column *const columns[FIXTURE_COLUMNS] = {
        NEW_COLUMN(.name = "key", .type_oid = 23, .typmod = -1),
        NEW_COLUMN(.name = "n", .type_oid = 23, .typmod = -1),
        NEW_COLUMN(.name = "s", .type_oid = 25, .typmod = -1),
        NEW_COLUMN(.name = "price", .type_oid = 1700, .typmod = -1),
        NEW_COLUMN(.name = "m", .type_oid = MOOD_OID, .typmod = -1, .type_schema = "public",
                   .type_name = "mood"),
        NEW_COLUMN(.name = "ci", .type_oid = MOOD_OID + 1, .typmod = -1, .type_schema = "public",
                   .type_name = "citext"),
        NEW_COLUMN(.name = "cash", .type_oid = 790, .typmod = -1),
        NEW_COLUMN(.name = "b", .type_oid = 16, .typmod = -1),
    };
    walsift_relation_options options = { .struct_size = sizeof options,
                                         .oid = 1,
                                         .name = "t",
                                         .column_count = FIXTURE_COLUMNS,
                                         .columns = columns };
    const walsift_relation *relation;
    if (walsift_relation_new(&options, &relation, NULL) != WALSIFT_OK)
        fail_test("the relation cannot be made");
    return relation;
}

void fixture_row(const char *text, walsift_value *values)
{
    for (size_t i = 0; i < FIXTURE_COLUMNS; i++) {
        uint32_t size = text ? (uint32_t)strcspn(text, "|") : 0;
        if (!text || (size == 1 && text[0] == 'N'))
            values[i] = (walsift_value){ .kind = WALSIFT_VALUE_NULL };
        else if (size == 1 && (text[0] == 'U' || text[0] == '?'))
            values[i] =
                (walsift_value){ .kind = text[0] == 'U' ? WALSIFT_VALUE_UNCHANGED : WALSIFT_VALUE_NOT_SENT };
        else
            values[i] = (walsift_value){ text, size, WALSIFT_VALUE_TEXT };
        text = text && text[size] ? text + size + 1 : NULL;
    }
}

walsift_status fixture_compile(filter_setup *t, const char *filter, walsift_program **out)
{
    walsift_expr_options parsing = { sizeof parsing, t->parameter_count, t->allocator, t->parameters };
    walsift_program_options binding = { sizeof binding, 0, t->allocator, t->catalog, t->collation, 0, 0 };
    walsift_expr *expr;
    *out = NULL;
    walsift_status status = walsift_expr_new(filter, &parsing, &expr, &t->error);
    if (status != WALSIFT_OK)
        return status;
    const walsift_relation *relation = fixture_relation();
    status = walsift_program_new(expr, relation, &binding, out, &t->error);
    walsift_relation_release(relation);
    walsift_expr_free(expr);
    return status;
}

int32_t fixture_run(filter_setup *t, const char *filter)
{
    walsift_evaluator_options options = { .struct_size = sizeof options,
                                          .allocator = t->allocator,
                                          .heartbeat = t->heartbeat };
    walsift_evaluator *evaluator = NULL;
    walsift_program *program;
    walsift_value values[FIXTURE_COLUMNS];
    uint32_t truth = 0;
    fixture_row(t->row, values);
    walsift_status status = fixture_compile(t, filter, &program);
    if (status == WALSIFT_OK)
        status = walsift_evaluator_new(&options, &evaluator, &t->error);
    if (status == WALSIFT_OK)
        status = walsift_evaluator_run(evaluator, program, values, &truth, &t->error);
    walsift_evaluator_free(evaluator);
    walsift_program_free(program);
    return status == WALSIFT_OK ? (int32_t)truth : status;
}
