/* The checks of a connect, run to their end and without a slot. */
#include "pq/check/inspection.h"
#include "pq/client/binary_mode.h"
#include "pq/client/client.h"

static walsift_status inspect(walsift_client *client, bool replication, walsift_error *error)
{
    walsift_status status;
    while ((status = walsift_startup_inspect(&client->startup, replication, error)) == WALSIFT_AGAIN)
        walsift_session_block(&client->replication, session_due_at(&client->replication));
    return status;
}

static void check_second_connection(walsift_client *client)
{
    session second = { 0 };
    walsift_error failure;
    walsift_status status = walsift_session_open_beside(&second, &client->replication, false, &failure);
    if (status == WALSIFT_OK)
        status = walsift_session_finish(&second, &failure);
    if (status != WALSIFT_OK)
        walsift_check_login(&client->replication, &failure, false, &client->startup.problems);
    walsift_session_close(&second);
}

/* Without a replication connection, an ordinary one still shows all the rest. */
static walsift_status find_problems(walsift_client *client, walsift_error *error)
{
    const client_context *context = &client->context;
    session *s = &client->replication;
    problem_list *out = &client->startup.problems;
    walsift_error refusal, failure;
    if (inspect(client, true, &refusal) == WALSIFT_OK) {
        check_second_connection(client);
    } else {
        walsift_startup_close(&client->startup, false);
        if (inspect(client, false, &failure) != WALSIFT_OK) {
            walsift_problems_add_failure(out, &failure, NULL);
            out->all.failed |= failure.status == WALSIFT_ERR_NOMEM;
            return WALSIFT_OK;
        }
        out->all.failed |= refusal.status == WALSIFT_ERR_NOMEM;
        walsift_check_login(s, &refusal, true, out);
    }
    walsift_check_server(s, context, out);
    walsift_check_slot(s, context, out);
    TRY(walsift_inspection_store(s, context, error));
    walsift_check_derived_publication(s, context, out);
    walsift_check_specs(s, context, out);
    walsift_check_tables(s, context, out);
    walsift_binary_check_catalog(&client->context);
    for (const walsift_event *notice; (notice = walsift_notice_queue_next(&client->notices)) != NULL;)
        walsift_problems_add(out, PROBLEM_ASIDE, notice->name, NULL, "%.*s", (int)notice->content.size,
                             notice->content.data);
    return WALSIFT_OK;
}

walsift_status walsift_client_check(walsift_client *client, walsift_error *error)
{
    if (client->loop.phase != PHASE_WAITING || client->startup.starts > 0)
        return FAIL(error, WALSIFT_ERR_USAGE, "a client is checked only before it connects");
    pthread_mutex_lock(&client->lock);
    walsift_problems_clear(&client->startup.problems);
    walsift_status status = find_problems(client, error);
    walsift_startup_close(&client->startup, false);
    pthread_mutex_unlock(&client->lock);
    return status == WALSIFT_OK && client->startup.problems.all.failed ? FAIL_NOMEM(error) : status;
}

static walsift_status derive(walsift_client *client, const char **sql, walsift_error *error)
{
    const client_context *context = &client->context;
    TRY(inspect(client, false, error));
    TRY(walsift_inspection_store(&client->replication, context, error));
    const walsift_spec *spec;
    walsift_status status;
    for (uint64_t place = 0;
         walsift_planned_publication(&client->replication, context) &&
         (status = walsift_stream_next_spec_problem(context->stream, &place, &spec, error)) != WALSIFT_END;) {
        /* Row memory or a wider replica identity can still mend that one. */
        if (status != WALSIFT_OK || error->status != WALSIFT_ERR_NOT_SENT)
            return status != WALSIFT_OK ? status : error->status;
    }
    return walsift_inspection_publication_sql(&client->replication, context, sql, error);
}

walsift_status walsift_client_publication_sql(walsift_client *client, const char **sql, walsift_error *error)
{
    *sql = NULL;
    if (client->loop.phase != PHASE_WAITING || client->startup.starts > 0 ||
        !(client->context.options.flags & WALSIFT_CLIENT_CREATE_PUBLICATION))
        return FAIL(
            error, WALSIFT_ERR_USAGE,
            "only a client with WALSIFT_CLIENT_CREATE_PUBLICATION gives the SQL, and before it connects");
    walsift_error failure;
    pthread_mutex_lock(&client->lock);
    walsift_status status = derive(client, sql, &failure);
    walsift_startup_close(&client->startup, false);
    pthread_mutex_unlock(&client->lock);
    return status == WALSIFT_OK ? status : repeat_failure(error, &failure);
}

const walsift_problem *walsift_client_problem_at(const walsift_client *client, uint32_t index)
{
    const problem_list *list = &client->startup.problems;
    return index < problems_count(list) ? &problems_at(list, index)->public : NULL;
}
