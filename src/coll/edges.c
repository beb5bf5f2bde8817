#include "coll/edges.h"

static const struct neighbours *neighbours_of(const struct collective *c, enum half half)
{
    return half == SENDING ? &c->comm->destinations : &c->comm->sources;
}

int edge_count(const struct collective *c, enum half half)
{
    return collective_is_neighbourly(c) ? neighbours_of(c, half)->count : c->comm->size;
}

int edge_peer(const struct collective *c, enum half half, int edge)
{
    return collective_is_neighbourly(c) ? neighbours_of(c, half)->ranks[edge] : edge;
}

/* On a grid, what is sent in one direction arrives from the opposite one. */
int edge_number(const struct collective *c, enum half half, int edge)
{
    if (!collective_is_neighbourly(c))
        return 0;
    return c->comm->is_cartesian ? edge ^ (half == SENDING) : neighbours_of(c, half)->earlier[edge];
}

/* In a scan, data goes only upwards. */
static bool exchanges_with(const struct collective *c, enum half half, int peer)
{
    int from = half == SENDING ? c->comm->rank : peer, to = half == SENDING ? peer : c->comm->rank;
    if (from == to)
        return !c->keeps_own && c->pattern != PATTERN_EXSCAN;
    return from < to || !collective_scans(c);
}

int edge_block(const struct collective *c, enum half half, int edge)
{
    const struct side *side = collective_side(c, half);
    int peer = edge_peer(c, half, edge);
    if (!side->syntax || peer == MPI_PROC_NULL || !exchanges_with(c, half, peer) ||
        (side->peer != EVERY_PEER && side->peer != peer))
        return NO_BLOCK;
    return side->block == BLOCK_OF_PEER ? edge : side->block;
}
