#include "enqueue/failure.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "core/job.h"

/* A graph that fails at every step would otherwise keep errors without end. */
#define MOST_KEPT 64

struct failure {
    TAILQ_ENTRY(failure) link;
    struct communicator *communicator; /* NULL if there is no handler to run */
    const void *stream;
    int code;
};

atomic_int failures_kept;
static TAILQ_HEAD(, failure) failures = TAILQ_HEAD_INITIALIZER(failures); /* under the job lock */

static _Thread_local struct {
    bool is_proxy;
    /* What a handler was last due for, since failure_watch. */
    int code;
    MPI_Comm comm;
} this_thread;

/* The host MPI runs a handler on whichever thread meets the error, and passes it nothing of its
 * own. So each of the program's functions gets a stand-in to itself. Programs have one or two. */
#define FOR_EACH_STAND_IN(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)

#define STAND_IN_NAME(index) stand_in_##index,
#define STAND_IN_DECLARATION(index) static MPI_Comm_errhandler_function stand_in_##index;
FOR_EACH_STAND_IN(STAND_IN_DECLARATION)
static MPI_Comm_errhandler_function *const stand_ins[] = {FOR_EACH_STAND_IN(STAND_IN_NAME)};

enum {
    STAND_INS = sizeof stand_ins / sizeof *stand_ins
};

static MPI_Comm_errhandler_function *_Atomic handlers[STAND_INS];

/* Open MPI passes a message and a null pointer after the code, and MPICH a zero. */
static void handle(int index, MPI_Comm *comm, int *code, va_list more)
{
    MPI_Comm raised_on = *comm;
    int raised = *code;
    if (!this_thread.is_proxy)
        handlers[index](comm, code, va_arg(more, void *), NULL);
    this_thread.code = raised;
    this_thread.comm = raised_on;
}

#define STAND_IN(index)                                                                            \
    static void stand_in_##index(MPI_Comm *comm, int *code, ...)                                   \
    {                                                                                              \
        va_list more;                                                                              \
        va_start(more, code);                                                                      \
        handle(index, comm, code, more);                                                           \
        va_end(more);                                                                              \
    }
FOR_EACH_STAND_IN(STAND_IN)

int failure_create_handler(MPI_Comm_errhandler_function *function, MPI_Errhandler *handler)
{
    for (int index = 0; function && job.threaded && index < STAND_INS; index++) {
        MPI_Comm_errhandler_function *found = NULL;
        if (atomic_compare_exchange_strong(&handlers[index], &found, function) || found == function)
            return host.Comm_create_errhandler(stand_ins[index], handler);
    }
    return host.Comm_create_errhandler(function, handler);
}

void failure_watch(void)
{
    this_thread.code = MPI_SUCCESS;
}

int failure_seen(int result)
{
    return error_first(result, this_thread.code);
}

void failure_enter_proxy(void)
{
    this_thread.is_proxy = true;
}

void failure_keep(const struct origin *origin, struct communicator *communicator,
                  const void *stream, int error)
{
    int code = error_raise(origin, error);
    /* gpumpi has no record of a persistent request on host memory, so only its handler tells. */
    if (!communicator && this_thread.code)
        (void)communicator_get(this_thread.comm, &communicator);
    if (failures_kept >= MOST_KEPT)
        return;
    struct failure *failure = malloc(sizeof *failure);
    if (!failure)
        error_stop("%s: failed with error %d, and there is no memory to keep that", origin->call,
                   code);
    *failure = (struct failure){.communicator = communicator, .stream = stream, .code = code};
    if (communicator)
        communicator_share(communicator);
    job_lock();
    TAILQ_INSERT_TAIL(&failures, failure, link);
    failures_kept++;
    job_unlock();
}

static bool concerns(const struct failure *failure, MPI_Comm comm, const void *stream)
{
    return failure->stream == stream ||
           (failure->communicator && failure->communicator->handle == comm);
}

static struct failure *take(bool any, MPI_Comm comm, const void *stream)
{
    job_lock();
    struct failure *failure = TAILQ_FIRST(&failures);
    while (failure && !any && !concerns(failure, comm, stream))
        failure = TAILQ_NEXT(failure, link);
    if (failure) {
        TAILQ_REMOVE(&failures, failure, link);
        failures_kept--;
    }
    job_unlock();
    return failure;
}

static int raise_kept(bool any, MPI_Comm comm, const void *stream)
{
    int first = MPI_SUCCESS;
    for (struct failure *failure; !this_thread.is_proxy && (failure = take(any, comm, stream));) {
        first = error_first(first, failure->code);
        if (failure->communicator && failure->communicator->handle != MPI_COMM_NULL)
            host.Comm_call_errhandler(failure->communicator->handle, failure->code);
        communicator_release(failure->communicator);
        communicator_reap();
        free(failure);
    }
    return first;
}

int failure_raise(MPI_Comm comm, const void *stream)
{
    return raise_kept(false, comm, stream);
}

void failure_raise_all(void)
{
    raise_kept(true, MPI_COMM_NULL, NULL);
}
