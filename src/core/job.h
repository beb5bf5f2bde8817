/* This process's place in the job, the library's lock, and the order of tear-down. */
#ifndef GPUMPI_CORE_JOB_H
#define GPUMPI_CORE_JOB_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/host.h"

struct job {
    bool active;    /* Wrappers only forward while this is false. */
    bool threaded;  /* Several of the program's threads may be in MPI at once. */
    bool multiple;  /* The host has granted MPI_THREAD_MULTIPLE, so gpumpi's threads may call it. */
    bool shared;    /* Several threads, the program's or gpumpi's, may be in the library. */
    bool has_world; /* The program has called MPI_Init, and not only opened a session. */
    bool agreed;    /* The roll call ran: all of MPI_COMM_WORLD has gpumpi and the same settings. */
    int rank;       /* in MPI_COMM_WORLD; -1 before start-up */
    int size;
    MPI_Comm self; /* private; returns errors */
    /* The rest is set only when `agreed`. */
    MPI_Comm world; /* private duplicate that carries point-to-point chunks; returns errors */
    MPI_Comm node;  /* private; the ranks of this node in world order; returns errors */
    int node_rank, node_size;
    uint64_t token[2]; /* random, the same on every rank */
};

extern struct job job;

/* Both are local. The first is for a process that begins with MPI_Init. The second is for one that
 * has no MPI_COMM_WORLD, or none yet; `self` becomes job.self. */
void job_start(void);
void job_start_alone(MPI_Group world, MPI_Comm self);

/* Call in MPI_Init, after either of those and once the host's quirks are known. Holds the roll call
 * if the settings need one, and has MPI_Finalize call job_stop. */
void job_join_world(void);
void job_stop(void);

/* From now on several of the program's threads may be in MPI at once. */
void job_expect_threads(void);

/* Runs `finish` during MPI_Finalize while MPI still works, later registrations first. A session
 * may start the job again afterwards, so it leaves its module as new. */
void job_on_finalize(void (*finish)(void));

/* One recursive lock guards the tables of the library, and the order of matching. Until job_share
 * it only counts. Never hold it across a host call that waits for a peer. */
extern pthread_mutex_t job_mutex;
extern _Thread_local unsigned job_lock_depth;

static inline void job_lock(void)
{
    if (job_lock_depth++ == 0 && job.shared)
        pthread_mutex_lock(&job_mutex);
}

static inline void job_unlock(void)
{
    if (--job_lock_depth == 0 && job.shared)
        pthread_mutex_unlock(&job_mutex);
}

/* Pinning, mapping and loading take milliseconds, so a thread may pause its hold on the lock for
 * them. It does so only where it has allowed that, and only if it holds the lock once: a section
 * with a job_lock of its own inside such code is never interrupted. Returns the old value. */
extern _Thread_local bool job_pauses_allowed;

static inline bool job_allow_pauses(bool allow)
{
    bool was = job_pauses_allowed;
    job_pauses_allowed = allow;
    return was;
}

/* These go around the slow call, and outside any other lock or flag that a thread could be waiting
 * for. The second takes the result of the first. */
bool job_pause(void);
void job_resume(bool paused);

/* Call before an object gets an error handler. The host runs one of the program's own inside calls
 * that are made under the lock, where it could wait for a paused operation. So that ends pauses. */
void job_note_handler(MPI_Errhandler handler);

/* Makes the lock a real one, before a second thread can enter the library. It may be held. */
void job_share(void);

/* Starts a thread that takes none of the program's signals, with the default stack if
 * `stack_bytes` is 0. Returns as pthread_create does. */
int job_spawn(pthread_t *thread, size_t stack_bytes, void *(*run)(void *), void *argument);

/* Seconds on a monotonic clock. */
double job_clock(void);

/* Call once per turn of a polling loop, with a counter that starts at 0. It yields the core once
 * the wait is long, so that ranks which outnumber the cores still advance. */
void job_relax(unsigned *turns);

#endif
