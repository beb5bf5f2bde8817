#include "intercept/support.h"

#include <stdio.h>
#include <string.h>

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

static bool list_has(const char *list, const char *item)
{
    for (const char *at = list; *at; at += strspn(at, ", ")) {
        size_t length = strcspn(at, ", ");
        if (length == strlen(item) && strncmp(at, item, length) == 0)
            return true;
        at += length;
    }
    return false;
}

int support_add_memory_kinds(MPI_Info info)
{
    /* Each spelling is listed, because a program looks for the one that it asked for. */
    static const char *const kinds[] = {"cuda", "cuda:device", "cuda:host", "cuda:managed"};
    static const char key[] = "mpi_memory_alloc_kinds";
    char list[MPI_MAX_INFO_VAL];
    int found = 0;
    if (info != MPI_INFO_NULL)
        TRY(host.Info_get(info, key, sizeof list - 1, list, &found));
    if (!found || !support_cuda())
        return 0;
    for (size_t index = 0; index < sizeof kinds / sizeof *kinds; index++) {
        size_t used = strlen(list);
        if (!list_has(list, kinds[index]) && used + 1 + strlen(kinds[index]) < sizeof list)
            (void)snprintf(list + used, sizeof list - used, ",%s", kinds[index]);
    }
    return host.Info_set(info, key, list);
}
