#include "staging/admit.h"

#include "core/backend.h"
#include "core/report.h"
#include "staging/upkeep.h"

/* Pool, VMM and managed memory and derived layouts are where CUDA-aware MPIs fail or crawl. */
static bool host_takes(const struct origin *origin, const struct view *view)
{
    return view->contiguous && !view->scattered && view->memory.exportable &&
           backend_takes(origin->call);
}

static _Thread_local bool is_visiting;
static _Thread_local struct context_visit visit;

void admit_end_call(void)
{
    if (!is_visiting)
        return;
    context_leave(&visit);
    is_visiting = false;
}

/* UCX works in the thread's current context. Only one can be, so a call's last buffer decides. */
static int pass_through(const struct origin *origin, const struct view *view)
{
    report_transfer(origin, ROUTE_PASSTHROUGH, view->bytes);
    TRY(view_await_user_work(view));
    admit_end_call();
    TRY(context_enter(view->memory.context, &visit));
    is_visiting = true;
    upkeep_calls_left = 0;
    return 0;
}

int admit(const struct origin *origin, enum family family, const char *name,
          const struct view *view, bool *stage)
{
    *stage = false;
    if (!view_on_device(view))
        return 0;
    switch (settings.staging[family]) {
    case POLICY_FORBID:
        return fail(MPI_ERR_BUFFER,
                    "%s: %p is device memory, which GPUMPI_STAGING=forbid rejects; pass host "
                    "memory or choose another policy",
                    name, (void *)view->base);
    case POLICY_PASSTHROUGH:
        report_transfer(origin, ROUTE_PASSTHROUGH, view->bytes);
        return 0;
    case POLICY_OFF:
        return 0;
    default:
        *stage = !host_takes(origin, view);
        return *stage ? 0 : pass_through(origin, view);
    }
}
