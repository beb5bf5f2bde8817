/* What the plans of all algorithms share. */
#include "coll/execution.h"

/* One mark serves the first context. Buffers in several are rare enough to be waited for at once.
 */
void execution_follow(struct execution *e, const struct view *view)
{
    if (!view_on_device(view) || (view->memory.context == e->context && !view->mixed))
        return;
    if (e->context || view->mixed) {
        plan_note(&e->plan, view_await_user_work(view));
        return;
    }
    e->context = view->memory.context;
    plan_note(&e->plan, mark_user_work(e->context, &e->user_work));
}

bool execution_await_user_work(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    plan_note(plan, mark_poll(&e->user_work));
    return mark_passed(&e->user_work);
}

int execution_peer_failed(void)
{
    return fail(MPI_ERR_OTHER,
                "comm: another rank could not move its part of the data; see that rank's message");
}
