/* Keeps gpumpi's own operations moving. They advance inside MPI calls, and those that can do
 * without the host MPI also on the thread of pipeline/background.h.
 *
 * A peer may be waiting for a host call that only gpumpi can make here. So every wait either polls
 * with progress_poll, or is a host call between progress_block and progress_unblock.
 */
#ifndef GPUMPI_PIPELINE_PROGRESS_H
#define GPUMPI_PIPELINE_PROGRESS_H

#include <stdatomic.h>
#include <stdbool.h>

#include "core/job.h"
#include "datatype/datatype.h"
#include "device/stream.h"
#include "topology/communicator.h"

/* The layer that owns the operations. Each function is called without the lock held. */
struct progress_engine {
    void (*poll)(void);
    /* Returns once no peer depends on this process running gpumpi's code. */
    void (*drain)(void);
    /* Finishes the receives that the program has freed and whose messages have arrived. */
    void (*settle)(void);
};

/* The counts change under the lock, and are read without it. */
struct progress {
    const struct progress_engine *engine;
    atomic_int pending;    /* operations that polling would advance */
    atomic_int freed;      /* receives that the program has freed unfinished */
    atomic_int blocked;    /* threads between progress_block and progress_unblock */
    atomic_int background; /* operations that the progress thread may advance */
};

extern struct progress progress;
extern _Thread_local bool progress_host_is_off_limits;

/* False while the progress thread advances an operation that must not call the host MPI. That
 * includes releasing a datatype or a communicator. */
static inline bool progress_may_call_host(void)
{
    return !progress_host_is_off_limits;
}

/* While this is set, progress_test takes the thread's requests for unfinished, so that the host MPI
 * is given calls but is not polled. */
extern _Thread_local bool progress_host_is_at_rest;

/* MPI_Test of a request that gpumpi made for itself, for an operation that heeds that. */
static inline int progress_test(MPI_Request *request, int *done, MPI_Status *status)
{
    *done = *request == MPI_REQUEST_NULL;
    return progress_host_is_at_rest ? MPI_SUCCESS : host.Test(request, done, status);
}

static inline bool progress_is_idle(void)
{
    return atomic_load(&progress.pending) == 0;
}

static inline void progress_poll(void)
{
    if (!progress_is_idle())
        progress.engine->poll();
}

/* One turn of a polling loop; `turns` starts at 0. */
static inline void progress_turn(unsigned *turns)
{
    progress_poll();
    job_relax(turns);
}

/* Call after anything from which the program could infer that a freed receive has completed. */
static inline void progress_settle(void)
{
    if (atomic_load_explicit(&progress.freed, memory_order_relaxed))
        progress.engine->settle();
    communicator_reap();
    datatype_reap();
}

static inline void progress_block(void)
{
    if (job.threaded)
        atomic_fetch_add(&progress.blocked, 1);
    if (!progress_is_idle())
        progress.engine->drain();
}

static inline void progress_unblock(void)
{
    if (job.threaded)
        atomic_fetch_sub(&progress.blocked, 1);
    progress_settle();
}

static inline int progress_unblock_with(int result)
{
    progress_unblock();
    return result;
}

/* Evaluates a call that can wait for a peer inside the host MPI. */
#define BLOCKING(call) (progress_block(), progress_unblock_with(call))

/* Lets the host MPI advance. A loop that watches only shared memory must call it now and then: the
 * peer may be waiting for something that the host MPI has queued here. */
void progress_host(void);

/* Waits for a request of the host MPI that gpumpi made for itself, polling meanwhile. */
int progress_wait(MPI_Request *request, MPI_Status *status);

/* mark_wait, polling meanwhile. */
int progress_await(struct mark *mark);

#endif
