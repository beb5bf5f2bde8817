#include "intercept/support.h"

#include "core/backend.h"
#include "intercept/startup.h"
#include "intercept/wrapper.h"

int support_cuda(void)
{
    startup_prepare();
    bool needs_host = false;
    for (int family = 0; family < FAMILY_COUNT; family++) {
        enum policy policy = settings.staging[family];
        if (policy == POLICY_FORBID)
            return 0;
        needs_host |= policy == POLICY_OFF || policy == POLICY_PASSTHROUGH;
    }
    return !needs_host || backend_supports_cuda();
}

#ifndef HOST_HAS_X_Query_cuda_support
/* Open MPI has no profiling name for it, so it has no generated wrapper. */
EXPORTED int MPIX_Query_cuda_support(void)
{
    return support_cuda();
}
#endif
