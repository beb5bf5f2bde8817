/* The order of the collectives on one communicator.
 *
 * The host MPI must get them in the order in which the program started them. A nonblocking call
 * reaches the host late if it first waits for a download or a vote, and until then it is unsettled.
 * Later nonblocking calls queue behind it, even those on host memory; later blocking calls wait;
 * and a drain settles them all, so the host's other collectives keep their places too.
 */
#ifndef GPUMPI_COLL_ORDER_H
#define GPUMPI_COLL_ORDER_H

#include <sys/queue.h>

#include "coll/ballot.h"
#include "coll/coll.h"
#include "coll/pair_tags.h"

/* A call's place among the unsettled. A zeroed one is settled. */
struct turn {
    bool queued;
    TAILQ_ENTRY(turn) link;
};

struct order {
    struct attachment attachment;
    /* Every rank made this record when the communicator was made, and none has begun to free it. So
     * they may use protocols of gpumpi's, if communicator_is_in_world. */
    bool cooperates;
    struct ballot ballot;      /* open where the ranks share a node */
    bool knows_nodes;          /* Its ranks have tried to make a topology/hierarchy.h. */
    struct pair_tags tags;     /* where the ballot is not open */
    atomic_uint unsized_calls; /* so far; those without collective_has_common_sizes */
    atomic_bool is_forced;     /* during order_force */
    /* Private. */
    atomic_int unsettled_count;
    TAILQ_HEAD(, turn) unsettled; /* under the job lock */
};

/* NULL if the communicator has had no need of one. */
static inline struct order *order_find(const struct communicator *comm)
{
    return (struct order *)comm->attachments[ATTACHMENT_COLLECTIVES];
}

/* Finds or makes it. Local. */
int order_get(struct communicator *comm, struct order **order);

/* Makes one that no communicator has yet. Its attachment's `release` frees it. */
int order_create(struct order **order);

/* Whether ranks that cooperate vote, rather than take tags. */
bool order_needs_ballot(struct communicator *comm);

/* The ballot that every collective on the communicator must join or abstain from, or NULL. */
static inline struct ballot *order_ballot(struct order *order)
{
    return order->cooperates && ballot_is_open(&order->ballot) ? &order->ballot : NULL;
}

static inline bool order_is_settled(const struct order *order)
{
    return atomic_load_explicit(&order->unsettled_count, memory_order_acquire) == 0;
}

/* Polls until it is. That may wait for every rank to start the unsettled calls. */
void order_await(const struct order *order);

/* Brings it about without waiting for a peer, at the price of their faster routes. */
void order_force(struct order *order);

/* Each takes the job lock. */
void order_enter(struct order *order, struct turn *turn);
void order_leave(struct order *order, struct turn *turn);

/* Whether the call may go to the host MPI now. Hold the job lock if it is queued. */
static inline bool order_is_turn(const struct order *order, const struct turn *turn)
{
    return !turn->queued || TAILQ_FIRST(&order->unsettled) == turn;
}

#endif
