/* The queue of operations in flight, of every MPI family, which polls, drains and settles them on
 * behalf of pipeline/progress.h. Hold the job lock, except for the functions said to take it.
 *
 * The host MPI may call back into gpumpi while an operation is advancing, so the queue can change
 * under any call of `advance`. Other threads also get the lock while `advance` pins, maps or loads
 * (job_pause). They then pass over that operation, but may cancel it or take its owner away.
 */
#ifndef GPUMPI_PIPELINE_ENGINE_H
#define GPUMPI_PIPELINE_ENGINE_H

#include <stddef.h>
#include <sys/queue.h>

#include "pipeline/request.h"

struct operation;

struct operation_kind {
    /* Does what it can without waiting for a peer. `draining` says that this rank is about to block
     * in the host MPI. Returns true when nothing is left to do. In the background, it must heed
     * progress_may_call_host; the other functions never run there. */
    bool (*advance)(struct operation *operation, bool draining);
    void (*cancel)(struct operation *operation);
    void (*destroy)(struct operation *operation);
    /* Words for the watchdog: what it is, and what it is waiting for. May be NULL. */
    void (*describe)(const struct operation *operation, char *text, size_t capacity);
};

/* The engine's queues. The last four spare it a walk over every operation. */
enum queue {
    QUEUE_ALL,
    QUEUE_BY_AGE, /* all again, the newest first; never rotated */
    QUEUE_DEPENDED_ON,
    QUEUE_FREED,
    QUEUE_BACKGROUND,
    QUEUES
};

/* Whether the progress thread advances an operation while the program does not. */
enum background {
    BACKGROUND_OFF,
    BACKGROUND_ON,       /* It may not call the host MPI there. */
    BACKGROUND_WITH_HOST /* It may if the host has granted MPI_THREAD_MULTIPLE. */
};

/* An operation can outlive the program's request: a spilled send, a freed receive. */
struct operation {
    const struct operation_kind *kind;
    struct origin origin;
    struct request *owner; /* NULL once it has been told the outcome, or has been freed */
    /* The engine counts the first two, so change them through its functions. */
    bool depended_on; /* A peer cannot finish unless this is advanced further. */
    bool freed;       /* a receive that the program has freed */
    bool arriving;    /* a freed receive whose message has come */
    /* Private. */
    const void *advancing_on; /* names a thread, or is NULL */
    bool ended, in_background;
    enum background background;
    TAILQ_ENTRY(operation) links[QUEUES];
};

/* Installs the engine in pipeline/progress.h. */
void engine_start(void);

/* Adds an operation that the caller has set up, and ties it to its owner, unless that is NULL. */
void engine_add(struct operation *operation, struct request *owner);

/* Advances one operation, and destroys it if that was its end. */
void engine_advance(struct operation *operation);

/* A struct request_kind's `advance` and `cancel`, for a request that an operation drives. They take
 * the lock. */
void engine_advance_request(struct request *request);
int engine_cancel_request(struct request *request);

void engine_set_depended_on(struct operation *operation, bool value);
void engine_set_freed(struct operation *operation, bool value);

/* Starts the progress thread if need be. Returns false if there is none, and an operation that a
 * peer waits for must then be depended on. */
bool engine_set_background(struct operation *operation, enum background value);

/* One round of the progress thread. Takes the lock. Returns whether it could call the host MPI. */
bool engine_work_in_background(void);

/* Completes the owner's request, if there still is one. A negative error must have been printed. */
void engine_report(struct operation *operation, const MPI_Status *status, int error);

/* Call without the lock after starting or advancing a send, which another thread that is already
 * blocked in the host MPI cannot drain. */
void engine_cover_blocked_threads(void);

#endif
