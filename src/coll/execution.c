/* What the plans of all algorithms share. */
#include "coll/execution.h"

#include "pipeline/progress.h"

void execution_follow(struct execution *e, const struct view *view)
{
    struct mark mark;
    if (!view_on_device(view) || (view->memory.context == e->context && !view->mixed))
        return;
    if (!e->context)
        e->context = view->memory.context;
    e->copies_block = e->copies_block || view->mixed;
    plan_note(&e->plan, view_mark_user_work(view, &mark));
    mark_join(&e->user_work, &mark);
}

bool execution_await_user_work(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    bool waits_a_turn = e->copies_block && plan->in_engine;
    e->copies_block = false;
    plan_note(plan, mark_poll(&e->user_work));
    return mark_passed(&e->user_work) && !waits_a_turn;
}

bool execution_pool(struct execution *e, void *values, int count, MPI_Datatype type, MPI_Op op)
{
    int error = BLOCKING(host.Allreduce(MPI_IN_PLACE, values, count, type, op, e->c.comm->handle));
    plan_note(&e->plan, error);
    return !error;
}

void execution_own_up(const struct execution *e)
{
    if (e->plan.error && error_is_fatal_on(e->c.comm->handle))
        error_deliver(&e->call.origin, e->plan.error);
}

int execution_peer_failed(void)
{
    return fail(MPI_ERR_OTHER,
                "comm: another rank could not move its part of the data; see that rank's message");
}
