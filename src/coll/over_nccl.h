/* Under GPUMPI_NCCL=on, large blocking collectives go through NCCL if every rank can take part.
 * The ranks agree on that through the host MPI, and watch each other through it until all have
 * finished, since NCCL waits for ever for a rank that has failed.
 */
#ifndef GPUMPI_COLL_OVER_NCCL_H
#define GPUMPI_COLL_OVER_NCCL_H

#include "coll/execution.h"

/* Whether this rank must take part in the agreement, even if all of its buffers are on the host.
 * Every rank finds the same. Ask before collective_own. */
bool over_nccl_can_express(const struct collective *c);

static inline bool over_nccl_takes_part(const struct order *order, const struct collective *c)
{
    return settings.nccl == NCCL_ON && order && order->cooperates && over_nccl_can_express(c);
}

/* False, on every rank, if the call is left to the other algorithms. Errors go to the plan. */
bool over_nccl_serve(struct execution *e);

#endif
