/* A blocking collective on an intracommunicator, opened for the faster routes: each side is one
 * view, and its blocks are ranges of that view's packed bytes.
 */
#ifndef GPUMPI_COLL_TRANSFER_H
#define GPUMPI_COLL_TRANSFER_H

#include "coll/collective.h"
#include "device/heap.h"

struct leg {
    const struct side *side;
    struct view view;        /* closed if the side has no bytes */
    MPI_Count lowest;        /* the displacement at which the view begins */
    struct heap_block relay; /* stands in for a view that other processes cannot map */
};

struct range {
    size_t offset, bytes;
};

struct transfer {
    const struct collective *collective;
    struct leg send, recv;
    struct context *context;    /* of a view on the device, if there is one */
    struct reduction reduction; /* REDUCTION_COPY unless the collective reduces */
};

/* False if the call is invalid or has no kernel, and so must be staged whole; that route reports
 * what is wrong. Close the transfer either way. */
bool transfer_open(struct transfer *transfer, const struct collective *collective);
void transfer_close(struct transfer *transfer);

int transfer_await_user_work(const struct transfer *transfer);

/* Empty for NO_BLOCK and for a block that the call does not touch. */
struct range leg_range(const struct transfer *transfer, const struct leg *leg, int block);

/* All that the call touches through the leg. */
size_t leg_bytes(const struct transfer *transfer, const struct leg *leg);

/* Whether elements have padding, so that memory does not hold them as a packed image would. */
static inline bool transfer_is_padded(const struct transfer *transfer)
{
    return transfer->reduction.size != transfer->reduction.extent;
}

#endif
