/* The program's send or receive: its arguments and its entry in the table of requests. It is small,
 * because every host receive that could get an offer has one. The work of a round is in an
 * operation.
 */
#ifndef GPUMPI_P2P_P2P_REQUEST_H
#define GPUMPI_P2P_P2P_REQUEST_H

#include "datatype/view.h"
#include "p2p/offer.h"
#include "p2p/p2p.h"
#include "pipeline/engine.h"
#include "ptrquery/ranges.h"
#include "topology/communicator.h"

struct p2p_request {
    struct request request;
    void *buffer;
    MPI_Count count;
    struct datatype *type;
    int peer;
    int tag;
    struct communicator *communicator;
    bool passes_through;      /* In a round that is left to it, the host MPI gets device memory. */
    struct mark *marked_work; /* If set, the owner marks the program's work there for each round. */
    const struct view *part;  /* If set, with `marked_work`, the message is only these bytes. */
    /* A send's. */
    enum send_mode mode;
    bool is_blocking;
    bool needs_snapshot; /* It goes whole, so that the buffer is free without any receiver. */
    bool is_reading;     /* That image has yet to be filled. */
    /* A receive's. */
    bool probes_first; /* It learns the size, so that the host MPI never finds it too long. */
    const struct p2p_request *replaces; /* the send from the same buffer, or NULL */
    struct small_buffer *small;         /* see p2p/truncation.h */
};

/* The program may have freed the type, so the handle is only for the host MPI. */
static inline struct p2p_args p2p_request_args(const struct p2p_request *p2p)
{
    return (struct p2p_args){p2p->buffer, p2p->count, p2p->type->handle,
                             p2p->peer,   p2p->tag,   p2p->communicator->handle};
}

/* Fills in a request that the caller owns, holding its type and communicator until
 * p2p_request_clear.
 */
int p2p_request_fill(struct p2p_request *p2p, const struct origin *origin,
                     const struct request_kind *kind, const struct p2p_args *args);
void p2p_request_clear(struct p2p_request *p2p);

/* The same for one that lives until p2p_request_destroy. */
int p2p_request_create(struct p2p_request **p2p, const struct origin *origin,
                       const struct request_kind *kind, const struct p2p_args *args);

/* For a round that the host MPI does: if it gets device memory, waits for the program's work. */
int p2p_request_follow_user_work(const struct p2p_request *p2p);

/* Opens the buffer for a round, and marks the GPU work of the program's that must come first. */
int p2p_request_view(const struct p2p_request *p2p, struct view *view, struct mark *user_work);

/* Makes the mark for `marked_work`, as the communicator that the program named says. */
int p2p_request_mark_work(const struct p2p_request *p2p, const struct view *view,
                          struct mark *mark);

/* Lends the request a handle for the program, and starts it. Destroys it on failure. */
int p2p_request_launch(struct p2p_request *p2p, int (*start)(struct request *),
                       MPI_Request *handle);

/* Creates one for a persistent request that the host has made, and frees that on failure.
 */
int p2p_request_persist(struct p2p_request **p2p, const struct origin *origin,
                        const struct request_kind *kind, const struct p2p_args *args,
                        MPI_Request *handle);

/* Waits for a request on the caller's stack whose start gave `error`, clears it, and returns the
 * code for the program. */
int p2p_request_conclude(struct p2p_request *p2p, int error, MPI_Status *status);

/* For struct operation_kind's `describe`. */
void p2p_request_describe(const struct operation *operation, const char *state, char *text,
                          size_t capacity);

/* For struct request_kind. */
void p2p_request_abandon(struct request *request);
void p2p_request_destroy(struct request *request);

/* The commonest arguments, a predefined type on the stack or the heap, are recognised without a
 * call. Returns the type's record for those, and otherwise NULL. */
static inline const struct datatype *p2p_request_plain_type(const struct p2p_args *args)
{
    return ranges_hold(args->buffer, 1) ? predefined_find(args->type) : NULL;
}

/* Whether the host MPI is to have the program's own buffer, as far as memory and policy go. */
int p2p_request_admit(const struct origin *origin, const struct p2p_args *args, bool *leave);

static inline int p2p_request_leave_to_host(const struct origin *origin,
                                            const struct p2p_args *args, bool *leave)
{
    *leave =
        args->peer == MPI_PROC_NULL || view_would_be_host(args->buffer, args->count, args->type);
    return *leave || offers_in_use ? 0 : p2p_request_admit(origin, args, leave);
}

#endif
