/* A task is one MPI operation that a proxy can run any number of times, as a graph needs.
 *
 * It is counted: the program's request, each step that names it and the proxy that is running it
 * hold a reference each. Only the order of the stream keeps two threads from using it at once.
 */
#ifndef GPUMPI_ENQUEUE_TASK_H
#define GPUMPI_ENQUEUE_TASK_H

#include <sys/queue.h>

#include "core/watchdog.h"
#include "enqueue/bounce.h"
#include "enqueue/collective.h"
#include "enqueue/enqueue.h"
#include "pipeline/request.h"

enum task_state {
    TASK_IDLE,    /* never started, or waited for since */
    TASK_RUNNING, /* The proxy is polling it. */
    TASK_ENDED    /* `status` and `error` are final. */
};

struct task {
    struct request
        request; /* Its origin is the task's. The rest is for MPIX_Isend_enqueue's kind. */
    atomic_int references;
    struct communicator *communicator; /* NULL if unknown */
    struct datatype *type;
    bool receives; /* It is the receive of a message. */
    bool
        start_holds; /* The program's MPI_Pready must find it started once the stream has passed. */
    /* `source` is packed ahead of a start, and `target` is unpacked after a wait. */
    struct bounce source, target;
    struct view partitions; /* if open, the bytes of `target`, for a partitioned receive */
    struct enqueued_collective collective; /* instead of those, for a persistent collective */

    /* What is run: `reduce` if that is set, else the request `inner`. That is persistent, unless
     * `buffered` has a buffer: Open MPI 4.1 resends old data when a buffered send restarts. */
    MPI_Request inner;
    struct p2p_args buffered;
    int (*reduce)(const struct allreduce_args *args);
    struct allreduce_args reduction;
    struct retention retention;
    MPI_Request adopted; /* the program's persistent request, which may be `inner` too, or null */

    /* In the order of the program's calls, for requests.c. */
    struct proxy *proxy; /* that it was last started on */
    bool awaits_wait;

    /* In the order of the stream. */
    _Atomic enum task_state state;
    MPI_Status status;
    int error; /* an MPI code, which has been kept for the program */
    LIST_ENTRY(task) running;
    struct watch watch;
    bool watched;
};

/* Each makes a task with one reference, for use in `place`. The host MPI checks a message's
 * arguments now. */
int task_for_message(const struct origin *origin, const struct bounce_place *place, bool sends,
                     const struct p2p_args *args, struct task **task);
int task_for_allreduce(const struct origin *origin, const struct bounce_place *place,
                       const struct allreduce_args *args,
                       int (*reduce)(const struct allreduce_args *args), struct task **task);

/* On success the task owns the program's persistent request, and frees it in the end. */
int task_for_persistent(const struct origin *origin, const struct bounce_place *place,
                        MPI_Request handle, struct task **task);

void task_hold(struct task *task);
void task_release(struct task *task);

/* These queue the task's GPU work ahead of a step that starts it, and after one that waits for it.
 * The second says whether there was any. */
int task_queue_packs(const struct task *task, struct stream *stream);
int task_queue_unpacks(const struct task *task, struct stream *stream, bool *any);

/* The rest is for the proxy, which passes itself for failure_keep. */

/* Starts a task that is not running. It is then running, or has ended. */
void task_start(struct task *task, const struct proxy *proxy);

/* Ends a running task if it has finished, and returns whether it has. */
bool task_poll(struct task *task, const struct proxy *proxy);

/* For a task that is still running in MPI_Finalize. A message goes on as one whose request has been
 * freed, and keeps its memory. */
void task_orphan(struct task *task);

/* Tells the watchdog that a stream is waiting for this running task. */
void task_watch(struct task *task);

/* For the step ahead of a collective's parts: returns true once the stream may go on to them. */
bool task_open_gates(struct task *task);

/* Call at the step after them. */
void task_shut_gates(struct task *task);

/* What a wait does with a task that is not running: delivers the status, which may be ignored, and
 * tells the unpack how much has arrived. */
void task_conclude(struct task *task, MPI_Status *status);

#endif
