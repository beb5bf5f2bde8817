/* The exported functions that are not MPI's. */
#include <dlfcn.h>
#include <string.h>

#include "config.h"
#include "core/backend.h"
#include "core/report.h"
#include "device/version.h"
#include "gpumpi.h"
#include "intercept/describe.h"
#include "intercept/startup.h"
#include "intercept/wrapper.h"
#include "staging/export.h"
#include "staging/pool.h"

EXPORTED const char *gpumpi_version(void)
{
    return PACKAGE_VERSION;
}

EXPORTED enum gpumpi_memory gpumpi_memory_kind(const void *pointer)
{
    struct memory memory;
    if (!job.active || memory_query(pointer, &memory) != 0)
        return GPUMPI_MEMORY_UNKNOWN;
    if (memory.kind == MEMORY_HOST)
        return GPUMPI_MEMORY_HOST;
    return memory.kind == MEMORY_DEVICE ? GPUMPI_MEMORY_DEVICE : GPUMPI_MEMORY_MANAGED;
}

EXPORTED int gpumpi_warm_up(const void *buffer, size_t bytes)
{
    struct memory memory;
    if (!job.active || memory_query(buffer, &memory) != 0 || memory.kind == MEMORY_HOST)
        return -1;
    export_expect_reuse(&memory);
    if (kernel_load_all(memory.context) != 0 || !pool_warm_up(memory.context, bytes))
        return -1;
    mark_warm_up(memory.context);
    return 0;
}

EXPORTED int gpumpi_counter(const char *name, unsigned long long *value)
{
    return name && value && report_counter(name, value) ? 0 : -1;
}

EXPORTED int gpumpi_counter_name(int index, char *name, size_t capacity)
{
    return report_counter_name(index, name, capacity) ? 0 : -1;
}

static void describe_host(FILE *out)
{
    fprintf(out, "Built for    %s (%s), the %s ABI\n", HOST_MPI_VERSION, HOST_MPI_LIBRARY,
            HOST_ABI);
    fprintf(out, "Host MPI     %s\n", host_name() ? host_name() : "none");
    /* Hosts can tell only once they have started. */
    if (job.active)
        fprintf(out, "Its CUDA     %s\n", backend_supports_cuda() ? "supported" : "not supported");
}

static void describe_driver(FILE *out)
{
    int version = 0;
    const char *file = NULL;
    if (version_of_driver(&version, &file))
        fprintf(out, "Driver       CUDA %d.%d (%s)\n", version / 1000, version % 1000 / 10, file);
    else
        fputs("Driver       none\n", out);
}

EXPORTED void gpumpi_describe(FILE *out)
{
    if (host_load())
        host_resolve();
    startup_read_settings();
    fprintf(out, "gpumpi       %s, built with CUDA %d.%d for GPUs %s\n", PACKAGE_VERSION,
            version_of_toolkit() / 1000, version_of_toolkit() % 1000 / 10, CUDA_ARCHITECTURES);
    describe_host(out);
    describe_driver(out);
    settings_print(out);
    if (!job.active)
        settings_warn_of_unknown();
}

EXPORTED bool gpumpi_moves_messages(void)
{
    enum policy policy = settings.staging[FAMILY_P2P];
    return job.active && policy != POLICY_FORBID && policy != POLICY_OFF;
}
