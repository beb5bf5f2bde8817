/* A posting is the program's send or receive: its arguments and its request. It is small, because
 * every host receive that could get an offer has one. The work of a round is in an operation.
 */
#ifndef GPUMPI_P2P_POSTING_H
#define GPUMPI_P2P_POSTING_H

#include "datatype/view.h"
#include "p2p/p2p.h"
#include "pipeline/engine.h"
#include "topology/communicator.h"

struct posting {
    struct request request;
    void *buffer;
    MPI_Count count;
    struct datatype *type;
    int peer;
    int tag;
    struct communicator *communicator;
    enum send_mode mode;
};

static inline struct p2p_args posting_args(const struct posting *posting)
{
    return (struct p2p_args){posting->buffer, posting->count, posting->type->handle,
                             posting->peer,   posting->tag,   posting->communicator->handle};
}

/* Fills in a posting that the caller owns, holding its type and communicator until posting_clear.
 */
int posting_fill(struct posting *posting, const struct origin *origin,
                 const struct request_kind *kind, const struct p2p_args *args);
void posting_clear(struct posting *posting);

/* The same for one that lives until posting_destroy. */
int posting_create(struct posting **posting, const struct origin *origin,
                   const struct request_kind *kind, const struct p2p_args *args);

/* Opens the buffer for a round, and marks the GPU work of the program's that must come first. */
int posting_view(const struct posting *posting, struct view *view, struct mark *user_work);

/* Lends the posting a handle for the program, and starts it. Destroys it on failure. */
int posting_launch(struct posting *posting, int (*start)(struct request *), MPI_Request *handle);

/* Creates the posting for a persistent request that the host has made, and frees that on failure.
 */
int posting_persist(struct posting **posting, const struct origin *origin,
                    const struct request_kind *kind, const struct p2p_args *args,
                    MPI_Request *handle);

/* Waits for a posting on the caller's stack whose start gave `error`, clears it, and returns the
 * code for the program. */
int posting_conclude(struct posting *posting, int error, MPI_Status *status);

/* For struct operation_kind's `describe`. */
void posting_describe(const struct operation *operation, const char *state, char *text,
                      size_t capacity);

/* For struct request_kind. */
void posting_abandon(struct request *request);
void posting_destroy(struct request *request);

/* Whether the host MPI is to have the program's own buffer, as far as memory and policy go. */
int posting_leave_to_host(const struct origin *origin, const struct p2p_args *args, bool *leave);

#endif
