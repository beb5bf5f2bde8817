#include "staging/admit.h"

#include "core/backend.h"
#include "core/report.h"

/* Pool, VMM and managed memory and derived layouts are where CUDA-aware MPIs fail or crawl. */
static bool host_takes(const struct origin *origin, const struct view *view)
{
    return view->contiguous && !view->scattered && view->memory.exportable &&
           backend_takes(origin->call);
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
        if (*stage)
            return 0;
        report_transfer(origin, ROUTE_PASSTHROUGH, view->bytes);
        /* `auto` keeps the ordering of GPUMPI_SYNC on every route. */
        return view_await_user_work(view);
    }
}
