#include "coll/rounds.h"

#include "coll/execution.h"

/* How many ranks get or give each block of a side. */
static int count_peers(const struct collective *c, const struct side *side)
{
    int count = 0;
    if (side->block == BLOCK_OF_PEER || side->peer != EVERY_PEER)
        return 1;
    if (!collective_is_neighbourly(c))
        return c->comm->size - c->keeps_own;
    for (int index = 0; index < c->comm->destinations.count; index++)
        count += c->comm->destinations.ranks[index] != MPI_PROC_NULL;
    return count;
}

/* Over all ranks this adds up to 0 if each block is as long where it is received as where it is
 * sent, and otherwise almost never. */
static uint64_t imbalance(const struct collective *c)
{
    uint64_t sums[HALVES] = {0};
    for (enum half half = 0; half < HALVES; half++) {
        const struct side *side = collective_side(c, half);
        for (int block = 0; block < side->length; block++) {
            uint64_t bytes = side_bytes(c, side, block);
            sums[half] += bytes * (2 * bytes + 1) * (uint64_t)count_peers(c, side);
        }
    }
    return sums[SENDING] - sums[RECEIVING];
}

static bool can_chunk_here(struct execution *e)
{
    const struct collective *c = &e->c;
    return c->is_valid && !e->plan.error && chunked_prepare_lists(e) &&
           (!c->comm->is_cartesian || c->comm->sources.count <= 2 * MOST_COPIED_DIMENSIONS);
}

/* Ranks whose lengths differ would cut a block differently, so such a call is left to the host. */
static bool all_can_chunk(struct execution *e)
{
    uint64_t sums[] = {!can_chunk_here(e), imbalance(&e->c), collective_is_mispaired(&e->c)};
    if (execution_pool(e, sums, 3, MPI_UINT64_T, MPI_SUM) && !sums[0] && !sums[1] && !sums[2])
        return true;
    execution_note_detour(e, sums[2]   ? DETOUR_REPEATED_NEIGHBOUR
                             : sums[1] ? DETOUR_IRREGULAR
                                       : DETOUR_NO_RESOURCES);
    return false;
}

static bool agree(struct plan *plan)
{
    struct execution *e = execution_of(plan);
    enum {
        BYTES,
        ON_DEVICE,
        COUNT
    };
    int64_t most[COUNT] = {(int64_t)collective_own_bytes(&e->c), e->c.on_device || e->plan.error};
    bool pooled = execution_pool(e, most, COUNT, MPI_INT64_T, MPI_MAX);
    e->whole.pools_losses = pooled && most[ON_DEVICE];
    bool is_large = e->whole.pools_losses && algorithm_fills_chunks(most[BYTES]);
    if (!is_large || !all_can_chunk(e)) {
        execution_note_detour(e, DETOUR_ONE_CHUNK);
        return plan_switch(plan, whole_prepared(e));
    }
    e->chunked.most_bytes = most[BYTES];
    chunked_open(e);
    return plan_switch(plan, chunked_steps);
}

const struct step rounds_steps[] = {{agree, NULL}, {0}};
