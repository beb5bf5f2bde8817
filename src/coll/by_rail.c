#include "coll/by_rail.h"

#include "coll/legs.h"
#include "datatype/reduce_sum.h"

bool by_rail_applies(const struct collective *c)
{
    const struct hierarchy *hierarchy = hierarchy_find(c->comm);
    return c->pattern == PATTERN_ALLREDUCE && !collective_reduces_padded_pairs(c) && hierarchy &&
           node_map_shares_nodes(&hierarchy->map);
}

/* The ranks of a node, each of which passes shares to the next. */
struct node_ring {
    const struct exchange *x;
    struct leg shares;
    char *data;
    int place, size;
};

struct share {
    char *at;
    int count;
};

/* That of the rank so many places before this one. */
static struct share share_before(const struct node_ring *ring, int places)
{
    int place = (ring->place + ring->size - places) % ring->size;
    return (struct share){ring->data + leg_share_offset(&ring->shares, place),
                          (int)(leg_share_bytes(&ring->shares, place) / ring->x->element_bytes)};
}

static int pass_on(const struct node_ring *ring, struct share out, struct share in)
{
    MPI_Datatype element = ring->x->element;
    return host.Sendrecv(out.at, out.count, element, (ring->place + 1) % ring->size, 0, in.at,
                         in.count, element, (ring->place + ring->size - 1) % ring->size, 0,
                         ring->x->hierarchy->node, MPI_STATUS_IGNORE);
}

int by_rail_allreduce(const struct exchange *x, char *data, char *spare, size_t bytes)
{
    const struct hierarchy *hierarchy = x->hierarchy;
    MPI_Op op = reduce_op_for_host(x->op, x->element);
    struct node_ring ring = {
        x, {.bytes = bytes, .share = legs_even_share(&hierarchy->map, bytes)}, .data = data};
    TRY(host.Comm_rank(hierarchy->node, &ring.place));
    TRY(host.Comm_size(hierarchy->node, &ring.size));
    for (int step = 1; step < ring.size; step++) {
        struct share sum = share_before(&ring, step + 1);
        TRY(pass_on(&ring, share_before(&ring, step), (struct share){spare, sum.count}));
        TRY(sum.count ? host.Reduce_local(spare, sum.at, sum.count, x->element, op) : 0);
    }
    struct share own = share_before(&ring, 0);
    if (own.count)
        TRY(host.Allreduce(MPI_IN_PLACE, own.at, own.count, x->element, op, hierarchy->rail));
    for (int step = 1; step < ring.size; step++)
        TRY(pass_on(&ring, share_before(&ring, step - 1), share_before(&ring, step)));
    return 0;
}
