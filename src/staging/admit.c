#include "staging/admit.h"

#include "core/report.h"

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
        *stage = true;
        return 0;
    }
}
