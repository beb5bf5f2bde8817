/* An edge is a block's way to or from one other rank. Each half of a call has one for each
 * neighbour, or else for each rank, of which some may carry no block.
 */
#ifndef GPUMPI_COLL_EDGES_H
#define GPUMPI_COLL_EDGES_H

#include "coll/collective.h"

int edge_count(const struct collective *c, enum half half);

/* The rank at the other end, or MPI_PROC_NULL. */
int edge_peer(const struct collective *c, enum half half, int edge);

/* What both ends call it, among the edges between them. */
int edge_number(const struct collective *c, enum half half, int edge);

/* The block of the side that it carries, or NO_BLOCK. */
int edge_block(const struct collective *c, enum half half, int edge);

#endif
