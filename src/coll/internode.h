/* How ranks that have no vote in shared memory choose a collective's algorithm.
 *
 * Those of a blocking or a persistent call pool their facts in one small reduction. A nonblocking
 * call cannot: a rank about to block elsewhere could neither wait for the answer nor go on without
 * it. So it goes by its size, its operation and the settings, which every rank knows. Where no
 * rank knows the size, each goes by its own blocks: see coll/tails.h.
 */
#ifndef GPUMPI_COLL_INTERNODE_H
#define GPUMPI_COLL_INTERNODE_H

#include "coll/execution.h"

/* Whether this rank must take part in that, even if all of its buffers are on the host. Every rank
 * finds the same, except in a call with tails. Ask before collective_own. */
bool internode_is_worthwhile(const struct order *order, struct collective *c);

static inline bool internode_takes_part(struct order *order, struct collective *c)
{
    return order && order->cooperates && !order_ballot(order) && internode_is_worthwhile(order, c);
}

/* Call once for each of the program's collectives, before that. */
static inline void internode_count_call(struct order *order, const struct collective *c)
{
    if (!collective_has_common_sizes(c))
        order->unsized_calls++;
}

/* Whether the ranks that take part begin with an agreement, which an invalid call must join too. */
static inline bool internode_agrees(const struct collective *c)
{
    enum call_form form = c->function->form;
    return form == CALL_PERSISTENT || (form == CALL_BLOCKING && collective_has_common_sizes(c));
}

/* The plan to start with, for a call that takes part. */
const struct step *internode_prepare(struct execution *e);

/* For one that does not, and is staged whole: notes why. */
void internode_pass_by(struct execution *e);

#endif
