/* A blocking collective of device buffers across nodes, as the legs of coll/legs.h. A rank that
 * fails still runs every leg, and all hear of the failure at the end.
 */
#ifndef GPUMPI_COLL_BY_NODE_H
#define GPUMPI_COLL_BY_NODE_H

#include "coll/block_types.h"
#include "coll/execution.h"
#include "coll/legs.h"
#include "device/heap.h"

/* A zeroed record is closed. */
struct by_node {
    char *buffers[BUFFER_COUNT];
    /* The scratch memory, and a packed copy of a side that cannot be used as it is. */
    struct heap_block taken[BUFFER_COUNT];
    const struct block_types *types; /* NULL for a call of one block */
    int *counts;                     /* for the exchange */
    bool folds;                      /* It is ALGORITHM_FOLDED. Clearing this is allowed. */
};

/* Whether the call has legs in its blocking form, and the settings allow them. Every rank finds the
 * same. */
bool by_node_can_express(const struct collective *c, size_t bytes);

/* Collective, once for each communicator: finds its nodes, and opens a vote on each. */
int by_node_learn(struct execution *e);

/* After chunked_open, for a call whose buffers are all on the device. Takes all the device memory
 * that it needs, or returns false. Close the record either way. With `folds` it tries for that. */
bool by_node_open(struct by_node *by_node, struct execution *e, bool folds);
void by_node_close(struct by_node *by_node);

/* Call once every rank has opened it. Errors go to the plan. */
void by_node_run(const struct by_node *by_node, struct execution *e);

#endif
