#include "core/job.h"

#include <assert.h>
#include <sched.h>
#include <signal.h>
#include <sys/random.h>
#include <time.h>

#include "core/error.h"
#include "core/quirks.h"
#include "core/rollcall.h"
#include "core/settings.h"
#include "core/watchdog.h"

enum {
    MAX_FINISHERS = 32,
    TURNS_BEFORE_YIELDING = 200
};

struct job job = {.rank = -1};
pthread_mutex_t job_mutex = PTHREAD_MUTEX_INITIALIZER;
_Thread_local unsigned job_lock_depth;
_Thread_local bool job_pauses_allowed;

static void (*finishers[MAX_FINISHERS])(void);
static int finisher_count;
static atomic_int pauses; /* under way */
static bool has_own_handler;

void job_share(void)
{
    if (job.shared)
        return;
    if (job_lock_depth)
        pthread_mutex_lock(&job_mutex);
    job.shared = true;
}

bool job_pause(void)
{
    if (!job_pauses_allowed || job_lock_depth != 1 || has_own_handler)
        return false;
    job_pauses_allowed = false;
    pauses++;
    job_unlock();
    return true;
}

void job_resume(bool paused)
{
    if (!paused)
        return;
    job_lock();
    job_pauses_allowed = true;
    pauses--;
}

void job_note_handler(MPI_Errhandler handler)
{
    if (handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_RETURN)
        return;
    job_lock();
    has_own_handler = true;
    job_unlock();
    for (unsigned turns = 0; pauses;)
        job_relax(&turns);
}

void job_on_finalize(void (*finish)(void))
{
    job_lock();
    assert(finisher_count < MAX_FINISHERS);
    finishers[finisher_count++] = finish;
    job_unlock();
}

void job_stop(void)
{
    while (finisher_count)
        finishers[--finisher_count]();
    job.active = false;
    host.Comm_free(&job.self);
    if (job.agreed) {
        host.Comm_free(&job.node);
        host.Comm_free(&job.world);
    }
    job.agreed = job.has_world = false;
}

/* MPI_Finalize begins by deleting attributes, the newest first. So this runs after the program's
 * own callbacks, which may communicate, and while MPI is whole. */
static int finalize(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)value, (void)extra;
    job_stop();
    return MPI_SUCCESS;
}

static void deactivate(void)
{
    job.active = false;
}

static void agree(void)
{
    rollcall_run();
    host.Comm_dup(MPI_COMM_WORLD, &job.world);
    host.Comm_split_type(job.world, MPI_COMM_TYPE_SHARED, job.rank, MPI_INFO_NULL, &job.node);
    host.Comm_rank(job.node, &job.node_rank);
    host.Comm_size(job.node, &job.node_size);
    if (job.rank == 0 && getentropy(job.token, sizeof job.token) != 0)
        error_stop("getentropy failed: %m");
    host.Bcast(job.token, sizeof job.token, MPI_BYTE, 0, job.world);
    host.Comm_set_errhandler(job.world, MPI_ERRORS_RETURN);
    host.Comm_set_errhandler(job.node, MPI_ERRORS_RETURN);
    job.agreed = true;
}

void job_start(void)
{
    host.Comm_rank(MPI_COMM_WORLD, &job.rank);
    host.Comm_size(MPI_COMM_WORLD, &job.size);
    host.Comm_dup(MPI_COMM_SELF, &job.self);
    host.Comm_set_errhandler(job.self, MPI_ERRORS_RETURN);
    pthread_atfork(NULL, NULL, deactivate);
}

void job_expect_threads(void)
{
    if (!job.threaded)
        job.threaded = true;
    job_share();
}

void job_join_world(void)
{
    int level, key;
    job.has_world = true;
    host.Query_thread(&level);
    job.multiple = level == MPI_THREAD_MULTIPLE;
    if (job.multiple)
        job_expect_threads();
    for (enum family family = 0; family < FAMILY_OTHER && !job.agreed; family++)
        if (family_cooperates(family))
            agree();
    host.Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finalize, &key, NULL);
    host.Comm_set_attr(quirks.finalize_deletes_world_attributes ? MPI_COMM_WORLD : MPI_COMM_SELF,
                       key, NULL);
    host.Comm_free_keyval(&key);
}

void job_start_alone(MPI_Group world, MPI_Comm self)
{
    job_expect_threads();
    host.Group_rank(world, &job.rank);
    host.Group_size(world, &job.size);
    job.self = self;
    pthread_atfork(NULL, NULL, deactivate);
}

/* The thread inherits the mask. Its own faults must still reach any handler. */
int job_spawn(pthread_t *thread, size_t stack_bytes, void *(*run)(void *), void *argument)
{
    sigset_t blocked, saved;
    pthread_attr_t attributes;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_attr_init(&attributes);
    if (stack_bytes)
        pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    int result = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    pthread_attr_destroy(&attributes);
    if (result == 0)
        pthread_setname_np(*thread, "gpumpi");
    return result;
}

double job_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void job_relax(unsigned *turns)
{
    if (*turns < TURNS_BEFORE_YIELDING)
        ++*turns;
    else if (atomic_load_explicit(&watchdog_asks, memory_order_relaxed))
        watchdog_answer();
    else
        sched_yield();
}
