#include "core/backend.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/job.h"
#include "core/quirks.h"
#include "core/settings.h"

/* The calls in which Open MPI hands the pointer straight to UCX. */
static const char *const plain_calls[] = {"MPI_Send",     "MPI_Isend",     "MPI_Recv",
                                          "MPI_Irecv",    "MPI_Ssend",     "MPI_Issend",
                                          "MPI_Sendrecv", "MPI_Send_init", "MPI_Recv_init"};

static bool takes_plain_calls;

bool backend_supports_cuda(void)
{
    if (settings.host_cuda == HOST_CUDA_DETECT)
        return host_supports_cuda();
    return settings.host_cuda == HOST_CUDA_YES;
}

/* The start of every Open MPI component, in version 2.1 of that structure. */
struct open_mpi_component {
    int structure_version[3];
    char project[16];
    int project_version[3];
    char framework[32];
    int framework_version[3];
    char name[64];
};

/* Open MPI loads every messaging layer, and UCX its modules, before one is chosen. */
static bool has_selected_ucx(void)
{
    const struct open_mpi_component *selected = host_variable("mca_pml_base_selected_component");
    return selected && selected->structure_version[0] == 2 && selected->structure_version[1] == 1 &&
           strcmp(selected->name, "ucx") == 0;
}

/* Open MPI claims CUDA support even over a UCX that was built or set up without it. */
static bool ucx_has_cuda(void)
{
    void *module = dlopen("libuct_cuda.so.0", RTLD_LAZY | RTLD_NOLOAD);
    if (!module)
        return false;
    dlclose(module);
    const char *transports = getenv("UCX_TLS");
    if (!transports || strcmp(transports, "all") == 0)
        return true;
    if (transports[0] == '^')
        return !strstr(transports, "cuda") && !strstr(transports, "gpu");
    return strstr(transports, "cuda_copy") != NULL;
}

/* The one backend that is trusted unasked. MVAPICH 4.1 is not: it delivers stale data from an
 * address that was freed and allocated again. */
static bool is_trusted(void)
{
    return backend_supports_cuda() && quirks.ucx_gets_plain_calls && has_selected_ucx() &&
           ucx_has_cuda();
}

void backend_start(void)
{
    for (int family = 0; family < FAMILY_COUNT; family++)
        if (settings.staging[family] == POLICY_PASSTHROUGH && !backend_supports_cuda())
            error_stop("GPUMPI_STAGING asks for passthrough, but the host MPI reports no CUDA "
                       "support and would crash on a device pointer; choose another policy, turn "
                       "on the host MPI's support, or set GPUMPI_HOST_CUDA=yes if it does have it");
}

void backend_join(void)
{
    if (settings.staging[FAMILY_P2P] != POLICY_AUTO)
        return;
    /* Within a node gpumpi's own routes are faster; the host's gain is GPUDirect RDMA. */
    if (job.node_size == job.size)
        return;
    int trusted = is_trusted();
    if (host.Allreduce(MPI_IN_PLACE, &trusted, 1, MPI_INT, MPI_LAND, job.world) != MPI_SUCCESS)
        error_stop("the ranks could not agree on passthrough; set GPUMPI_STAGING=pipeline");
    takes_plain_calls = trusted;
    if (trusted)
        settings.staging[FAMILY_P2P] = POLICY_WHOLE;
}

bool backend_takes(const char *call)
{
    for (size_t i = 0; takes_plain_calls && i < sizeof plain_calls / sizeof *plain_calls; i++)
        if (strcmp(call, plain_calls[i]) == 0)
            return true;
    return false;
}
