/* The way of a collective on host memory to the host MPI: one store to shared memory, and the
 * host's own function. It is inline so that each wrapper keeps only what its function needs.
 */
#ifndef GPUMPI_COLL_FORWARD_H
#define GPUMPI_COLL_FORWARD_H

#include "coll/order.h"
#include "datatype/record.h"
#include "pipeline/progress.h"
#include "ptrquery/ranges.h"

#define FORWARD_INLINE static inline __attribute__((always_inline))

/* Raises the error of a rank whose own part went well. */
int forward_peer_failed(const struct origin *origin) __attribute__((cold));

/* For a call whose turn it is. `ballot` is NULL where there is none. */
FORWARD_INLINE int forward_to_host(const struct origin *origin,
                                   const struct coll_function *function,
                                   const struct coll_args *args, MPI_Request *request,
                                   struct ballot *ballot)
{
    uint64_t number = ballot ? ++ballot->started : 0;
    if (ballot)
        ballot_abstain(ballot, number);
    if (function->form != CALL_BLOCKING)
        return function->host(args, request);
    TRY(BLOCKING(function->host(args, NULL)));
    if (ballot && ballot_round(ballot, number)->lost_input == number)
        return forward_peer_failed(origin);
    return MPI_SUCCESS;
}

/* Displacements and derived types can lead anywhere. An argument that MPI ignores is only looked
 * at, and at worst sends the call the long way. */
FORWARD_INLINE bool is_plainly_host(const struct blocks *blocks, const struct blocks_syntax *syntax)
{
    if (syntax->counts)
        return false;
    return !syntax->buffer || blocks->buffer == MPI_IN_PLACE ||
           ((!blocks->buffer || ranges_hold(blocks->buffer, 1)) && predefined_find(blocks->type));
}

/* coll_call, but a call with predefined types on the stack or the heap of one node's ranks is not
 * even described. */
FORWARD_INLINE int coll_enter(const struct origin *origin, const struct coll_function *function,
                              const struct coll_args *args, MPI_Request *request)
{
    if (is_plainly_host(&args->send, &function->send) &&
        is_plainly_host(&args->recv, &function->recv)) {
        struct communicator *comm = communicator_find(args->comm);
        struct order *order = comm ? order_find(comm) : NULL;
        struct ballot *ballot = order && order_is_settled(order) ? order_ballot(order) : NULL;
        if (ballot && settings.nccl == NCCL_OFF)
            return forward_to_host(origin, function, args, request, ballot);
    }
    return coll_call(origin, function, args, request);
}

#endif
