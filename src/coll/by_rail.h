/* The Allreduce of one chunk in host memory, shared out like that of coll/legs.h: reduce-scatter on
 * the node, the host's Allreduce on each rail, and allgather on the node. Hosts leave most of that
 * work to one rank of each node.
 */
#ifndef GPUMPI_COLL_BY_RAIL_H
#define GPUMPI_COLL_BY_RAIL_H

#include "coll/collective.h"
#include "coll/exchange.h"

/* Whether the call is an Allreduce whose nodes are known, and some have several ranks. */
bool by_rail_applies(const struct collective *c);

/* Blocks, and returns the host's result. It works in place on `data`; `spare` is as long. */
int by_rail_allreduce(const struct exchange *x, char *data, char *spare, size_t bytes);

#endif
