#include "intercept/startup.h"

#include "coll/coll.h"
#include "core/backend.h"
#include "core/job.h"
#include "core/quirks.h"
#include "core/settings.h"
#include "core/trace.h"
#include "datatype/datatype.h"
#include "datatype/reduce_sum.h"
#include "enqueue/enqueue.h"
#include "p2p/p2p.h"
#include "pipeline/background.h"
#include "pipeline/engine.h"
#include "pipeline/progress.h"
#include "ptrquery/memory.h"
#include "staging/shared.h"
#include "staging/upkeep.h"
#include "topology/communicator.h"

/* Guards all below. Recursive, because host MPIs call exported functions from inside others. */
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static bool world_is_open;

void startup_read_settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, settings_load);
}

void startup_prepare(void)
{
    host_resolve();
    startup_read_settings();
}

static bool is_wanted(void)
{
    for (int family = 0; family < FAMILY_COUNT; family++)
        if (settings.staging[family] != POLICY_OFF)
            return true;
    return false;
}

/* Local. */
static void start_layers(void)
{
    if (job.rank == 0)
        settings_warn_of_unknown();
    trace_start();
    backend_start();
    memory_start();
    datatype_start();
    engine_start();
    shared_start();
    upkeep_start();
    communicator_start();
    p2p_start();
}

/* Collective. The layers may be in use already, on the communicators of a session. */
static void join_world(void)
{
    quirks_start(true);
    if (!job.active)
        job_start();
    job_join_world();
    if (!job.active)
        start_layers();
    if (job.agreed) {
        backend_join();
        reduce_sum_join();
        shared_join();
        coll_start();
    }
    p2p_join();
    job.active = true;
}

static int open_world(int host_result)
{
    TRY(host_result);
    pthread_mutex_lock(&mutex);
    world_is_open = true;
    /* Only a session can have begun operations. Without one, job.threaded may change meanwhile,
     * and progress_unblock would count off a thread that was never counted. */
    bool has_session = job.active;
    if (has_session)
        progress_block();
    if (is_wanted())
        join_world();
    if (has_session)
        progress_unblock();
    pthread_mutex_unlock(&mutex);
    return 0;
}

int startup_init(int *argc, char ***argv)
{
    startup_prepare();
    return open_world(BLOCKING(host.Init(argc, argv)));
}

int startup_init_thread(int *argc, char ***argv, int required, int *provided)
{
    startup_prepare();
    return open_world(BLOCKING(host.Init_thread(argc, argv, required, provided)));
}

#ifdef HOST_HAS_Session_init
static int open_sessions;    /* the program's */
static bool has_own_session; /* gpumpi was started on it, and not by MPI_Init */
static MPI_Session own_session;

static int start_alone(void)
{
    MPI_Group world, self;
    MPI_Comm comm;
    TRY(host.Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &own_session));
    TRY(host.Group_from_session_pset(own_session, "mpi://WORLD", &world));
    TRY(host.Group_from_session_pset(own_session, "mpi://SELF", &self));
    TRY(host.Comm_create_from_group(self, "gpumpi.self", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    job_start_alone(world, comm);
    TRY(host.Group_free(&world));
    TRY(host.Group_free(&self));
    quirks_start(false);
    start_layers();
    p2p_expect_handlers();
    job.active = has_own_session = true;
    return 0;
}

/* Call after anything that the program has opened or closed. A job that has joined the world stops
 * when the host deletes its attribute, which MPICH 4.0 puts off until the last session ends. */
static void follow_sessions(void)
{
    bool all_closed = open_sessions == 0 && !world_is_open;
    if (all_closed && job.active && !job.has_world)
        job_stop();
    if (has_own_session && (all_closed || !job.active)) {
        has_own_session = false;
        host.Session_finalize(&own_session);
    }
    if (open_sessions > 0 && !job.active && is_wanted() && start_alone() != 0)
        error_stop("the host MPI refused gpumpi a session of its own; call MPI_Init first, or set "
                   "GPUMPI_STAGING=off");
}

int startup_session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session *session)
{
    startup_prepare();
    TRY(host.Session_init(info, handler, session));
    pthread_mutex_lock(&mutex);
    open_sessions++;
    /* A session may allow more threads than MPI_Init did. */
    job_expect_threads();
    follow_sessions();
    pthread_mutex_unlock(&mutex);
    return 0;
}

int startup_session_finalize(MPI_Session *session)
{
    TRY(BLOCKING(host.Session_finalize(session)));
    pthread_mutex_lock(&mutex);
    open_sessions--;
    follow_sessions();
    pthread_mutex_unlock(&mutex);
    return 0;
}
#else
static void follow_sessions(void)
{
}
#endif

/* Tear-down runs inside the host's MPI_Finalize and keeps polling, so there is no drain. */
int startup_finalize(void)
{
    enqueue_stop();
    background_stop_host_calls();
    TRY(host.Finalize());
    pthread_mutex_lock(&mutex);
    world_is_open = false;
    follow_sessions();
    pthread_mutex_unlock(&mutex);
    return 0;
}
