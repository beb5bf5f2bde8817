#include "intercept/startup.h"

#include "core/backend.h"
#include "core/job.h"
#include "core/settings.h"
#include "core/trace.h"
#include "datatype/datatype.h"
#include "pipeline/p2p.h"
#include "ptrquery/memory.h"

void startup_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    host_resolve();
    pthread_once(&once, settings_load);
}

static bool every_family_is_off(void)
{
    for (int family = 0; family < FAMILY_COUNT; family++)
        if (settings.staging[family] != POLICY_OFF)
            return false;
    return true;
}

/* Whether this call is the one to start gpumpi: a host's MPI_Init may call PMPI_Init_thread. */
static bool claim_start(void)
{
    static bool claimed;
    if (claimed)
        return false;
    claimed = true;
    startup_prepare();
    return !every_family_is_off();
}

static void start(void)
{
    job_start();
    if (job.rank == 0)
        settings_warn_of_unknown();
    trace_start();
    backend_start();
    memory_start();
    datatype_start();
    p2p_start();
    job.active = true;
}

int startup_init(int *argc, char ***argv)
{
    bool starts = claim_start();
    TRY(host.Init(argc, argv));
    if (starts)
        start();
    return 0;
}

int startup_init_thread(int *argc, char ***argv, int required, int *provided)
{
    bool starts = claim_start();
    TRY(host.Init_thread(argc, argv, required, provided));
    if (starts)
        start();
    return 0;
}
