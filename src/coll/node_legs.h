/* Runs the legs (coll/legs.h) that stay on the GPUs. Those between ranks are collectives of their
 * own on the node's communicator, which take any route that the program's would.
 */
#ifndef GPUMPI_COLL_NODE_LEGS_H
#define GPUMPI_COLL_NODE_LEGS_H

#include "coll/block_types.h"
#include "coll/execution.h"
#include "coll/legs.h"

/* `from` and `to` are the addresses of the leg's ends, or NULL. `types` is for a leg of blocks.
 * Errors go to the plan. */
void node_leg_run(struct execution *e, const struct leg *leg, const struct block_types *types,
                  char *from, char *to);

#endif
