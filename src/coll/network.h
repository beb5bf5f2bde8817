/* How ranks that have no vote in shared memory choose a collective's algorithm.
 *
 * Those of a blocking or a persistent call pool their facts in one small reduction. A nonblocking
 * call cannot: a rank about to block elsewhere could neither wait for the answer nor go on without
 * it. So it goes by its size, its operation and the settings, which every rank knows.
 */
#ifndef GPUMPI_COLL_NETWORK_H
#define GPUMPI_COLL_NETWORK_H

#include "coll/execution.h"

/* Whether this rank must take part in that, even if all of its buffers are on the host. Every rank
 * finds the same. Ask before collective_own. */
bool network_is_worthwhile(const struct collective *c);

static inline bool network_takes_part(struct order *order, const struct collective *c)
{
    return order && order->cooperates && !order_ballot(order) && network_is_worthwhile(c);
}

/* The plan to start with, for a call that takes part. */
const struct step *network_prepare(struct execution *e);

#endif
