/* The side table of the program's requests that need work from gpumpi. A request is either
 *
 *   hosted: the handle is the host MPI's live request, and `finish` runs when that completes; or
 *   driven: the handle is an inactive persistent request, which the host MPI treats as null, and
 *           the owner calls request_complete from its progress engine.
 *
 * Owners embed a struct request in their own state. The table is guarded by the job lock.
 */
#ifndef GPUMPI_PIPELINE_REQUEST_H
#define GPUMPI_PIPELINE_REQUEST_H

#include <stdatomic.h>
#include <stdbool.h>

#include "core/error.h"

struct request;

/* Called without the lock. All but `destroy` may be NULL. */
struct request_kind {
    /* MPI_Start. Must start the host's request too, unless it sets `driven` for this round. */
    int (*start)(struct request *request);
    /* Hosted: the host MPI has completed it, with `request->status` and `request->error`. Runs once
     * a round, delivers the data, and may correct the status. Returns an error of its own, or 0. */
    int (*finish)(struct request *request);
    /* Hosted, for one whose `finish` can wait for a peer, which a test must not. The first says
     * whether it might. The second is shown the host's status beforehand, and returns true if it
     * has started an operation to do the rest: the round is then driven. */
    bool (*may_need_driving)(const struct request *request);
    bool (*take_over)(struct request *request, const MPI_Status *status);
    /* Hosted: whether `finish` would wait for the program's GPU work, which a test must not. */
    bool (*is_held_up)(struct request *request);
    /* Driven: moves this request along, ahead of the others, because the program is waiting. */
    void (*advance)(struct request *request);
    /* Driven: corrects the status that the operation has just reported. Called with the lock. */
    void (*amend_status)(struct request *request);
    /* Driven: MPI_Cancel. */
    int (*cancel)(struct request *request);
    /* MPI_Request_free on an unfinished request, which has left the table. The owner takes over the
     * record, and for a hosted request the host's handle too. Where this is NULL, the host MPI is
     * asked to free the request and the record's memory is left alone for it to use. */
    void (*abandon)(struct request *request);
    /* The program no longer has the request, and no round is under way. */
    void (*destroy)(struct request *request);
};

/* Owners set `kind`, `origin` and `persistent`, and zero the rest. */
struct request {
    const struct request_kind *kind;
    struct origin origin;
    MPI_Request handle;
    struct operation *operation; /* of the round under way, if the engine drives it */
    bool persistent;
    bool driven;
    bool active;      /* started, and not yet reported complete to the program */
    atomic_bool done; /* `status` and `error` are final */
    /* Driven: all the data is here, and only a short upload is left. See request_is_done. */
    atomic_bool landing;
    atomic_bool awaited; /* The program has waited for this round, or tested it. */
    int error;
    MPI_Status status;
    /* Private to src/pipeline. */
    bool borrowed; /* the handle came from request_lend_handle */
    bool in_host;  /* A host call may be freeing the handle, so look-ups ignore this record. */
    bool spent;    /* It is driven, and `handle` is a completed request of the host's. */
    bool freed;    /* The host has freed `handle`, as Open MPI does a persistent one that fails. */
    bool hidden;   /* The array in the present call has a null in place of `handle`. */
    bool examined; /* The host has completed this round, and nothing is to be taken over. */
};

/* Records a hosted request under the host's handle; it is active unless persistent. On failure the
 * record is still the caller's. Hosts give operations that complete at once one shared handle, so
 * use request_track_or_finish for anything but a receive from a real rank or a persistent request.
 */
int request_track(struct request *request, MPI_Request handle);

/* The same, but if the host has completed the operation already, finishes and destroys it now. */
int request_track_or_finish(struct request *request, MPI_Request handle);

/* Records an active driven request, with a handle from a recycled stock, in `request->handle`. */
int request_lend_handle(struct request *request);

/* Ends a driven round whose `status` is set. A negative error must have been printed. */
static inline void request_complete(struct request *request, int error)
{
    request->error = error;
    atomic_store_explicit(&request->done, true, memory_order_release);
}

/* For the calls that test a driven request. Host MPIs report a small message at the first test
 * after it has arrived, and programs rely on that, so this waits briefly, once, for a landing. */
bool request_is_done(struct request *request);

/* Polls until a driven request is done. */
void request_await(struct request *request);

/* Copies a status to the program's, unless that is ignored. MPI_ERROR is left as it was. */
void status_deliver(MPI_Status *to, const MPI_Status *from);

/* Delivers a finished request's status and returns its error code, running the handler for an error
 * of gpumpi's. */
int request_outcome(const struct request *request, MPI_Status *status);

/* Whether the table holds anything. */
extern atomic_size_t request_tracked_count;

static inline bool request_any_tracked(void)
{
    return atomic_load_explicit(&request_tracked_count, memory_order_relaxed) != 0;
}

/* The record of a handle that the program holds, or NULL. */
struct request *request_find(MPI_Request handle);

/* The record of an active request, or NULL, ahead of a host call that may free its handle. Follow
 * with request_check_in if the request did not complete, or request_retire if it did. */
struct request *request_check_out(MPI_Request handle);
void request_check_in(struct request *request);

/* For a test of a request that is checked out. Returns false if it is hosted and unfinished, and
 * the host MPI must not be asked, since it might complete it unseen. May make it driven. */
bool request_examine(struct request *request);

/* Notes that the host MPI has completed a hosted request, and runs its `finish` once. */
void request_host_completed(struct request *request, const MPI_Status *status, int host_error);

/* Ends the round. Unless the request is persistent, destroys it and nulls the program's handle. */
void request_retire(struct request *request, MPI_Request *handle);

/* Removes the record from the table without destroying it, and takes back a lent handle. */
void request_untrack(struct request *request);

#endif
