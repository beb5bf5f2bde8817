/* One description for each collective, shared by all of its forms. */
#include "coll/collective.h"

/* A buffer argument as the description finds it. */
struct argument {
    const struct blocks *blocks;
    const struct blocks_syntax *syntax;
    bool is_recv;
};

static bool is_in_place(struct argument argument)
{
    return argument.blocks->buffer == MPI_IN_PLACE;
}

static bool is_root(const struct collective *c)
{
    return c->root == (c->comm->inter ? MPI_ROOT : c->comm->rank);
}

/* Whether this rank exchanges data with the root; on an intracommunicator the root does too. */
static bool faces_root(const struct collective *c)
{
    return c->root >= 0 && c->root < c->comm->peer_count;
}

static void set_side(struct side *side, struct argument argument, int length, int peer, int block)
{
    side->syntax = argument.syntax;
    side->blocks = *argument.blocks;
    side->name = argument.syntax->buffer;
    side->in_recv = argument.is_recv;
    side->length = length;
    side->peer = peer;
    side->block = block;
}

static void one_block(struct side *side, struct argument argument, int peer)
{
    set_side(side, argument, 1, peer, 0);
}

static void block_per_peer(const struct collective *c, struct side *side, struct argument argument)
{
    set_side(side, argument, c->comm->peer_count, EVERY_PEER, BLOCK_OF_PEER);
}

static void block_per_neighbour(struct side *side, struct argument argument,
                                const struct neighbours *neighbours)
{
    set_side(side, argument, neighbours->count, EVERY_PEER, BLOCK_OF_PEER);
    side->neighbours = neighbours->ranks;
}

static void describe_bcast(struct collective *c, struct argument buffer)
{
    c->keeps_own = true;
    if (is_root(c))
        one_block(&c->send, buffer, EVERY_PEER);
    else if (faces_root(c))
        one_block(&c->recv, buffer, c->root);
}

/* Gather and Scatter are mirror images: `all` is the root's argument, and `own` every rank's. */
static void describe_rooted(struct collective *c, struct side *all_side, struct argument all,
                            struct side *own_side, struct argument own)
{
    c->keeps_own = !c->comm->inter && is_in_place(own);
    if (is_root(c))
        block_per_peer(c, all_side, all);
    if (faces_root(c) && !is_in_place(own))
        one_block(own_side, own, c->root);
}

static void describe_allgather(struct collective *c, struct argument send, struct argument recv)
{
    c->keeps_own = c->in_place = is_in_place(send);
    block_per_peer(c, &c->recv, recv);
    if (c->in_place)
        set_side(&c->send, recv, c->recv.length, EVERY_PEER, c->comm->rank);
    else
        one_block(&c->send, send, EVERY_PEER);
}

static void describe_alltoall(struct collective *c, struct argument send, struct argument recv)
{
    c->keeps_own = c->in_place = is_in_place(send);
    block_per_peer(c, &c->send, c->in_place ? recv : send);
    block_per_peer(c, &c->recv, recv);
}

static int describe_neighbourly(struct collective *c, struct argument send, struct argument recv)
{
    TRY(communicator_learn_neighbours(c->comm));
    block_per_neighbour(&c->recv, recv, &c->comm->sources);
    if (c->pattern == PATTERN_NEIGHBOR_ALLTOALL)
        block_per_neighbour(&c->send, send, &c->comm->destinations);
    else if (c->comm->destinations.count > 0)
        one_block(&c->send, send, EVERY_PEER);
    return 0;
}

static void describe_reduction(struct collective *c, struct argument send, struct argument recv)
{
    bool rooted = c->pattern == PATTERN_REDUCE;
    if (rooted ? is_root(c) : c->pattern != PATTERN_EXSCAN || c->comm->rank > 0)
        one_block(&c->recv, recv, EVERY_PEER);
    /* Even on an intercommunicator, the input has a block for each rank of the local group. */
    if (c->pattern == PATTERN_REDUCE_SCATTER)
        set_side(&c->send, send, c->comm->size, EVERY_PEER, BLOCK_OF_PEER);
    else if (!rooted || (faces_root(c) && (is_root(c) || !is_in_place(send))))
        one_block(&c->send, send, rooted ? c->root : EVERY_PEER);

    if (c->send.syntax && is_in_place(send)) {
        c->in_place = c->send.in_recv = true;
        c->send.blocks.buffer = recv.blocks->buffer;
        c->send.name = recv.syntax->buffer;
    }
}

static void clear_side(struct side *side)
{
    side->syntax = NULL;
    side->neighbours = NULL;
    side->type = NULL;
    side->types = NULL;
    side->length = 0;
}

/* Fields are set one by one, since clearing the whole would be much of a host-only call's cost. */
int collective_describe(struct collective *c, const struct coll_function *function,
                        const struct coll_args *args)
{
    const struct argument send = {&args->send, &function->send, false};
    const struct argument recv = {&args->recv, &function->recv, true};
    c->function = function;
    c->pattern = function->pattern;
    c->root = args->root;
    c->op = args->op;
    c->in_place = c->keeps_own = c->on_host = c->on_device = c->is_valid = c->aliased = false;
    c->wants_tails = ANSWER_UNKNOWN;
    clear_side(&c->send);
    clear_side(&c->recv);
    TRY(communicator_get(args->comm, &c->comm));

    switch (c->pattern) {
    case PATTERN_BARRIER:
        break;
    case PATTERN_BCAST:
        describe_bcast(c, recv);
        break;
    case PATTERN_GATHER:
        describe_rooted(c, &c->recv, recv, &c->send, send);
        break;
    case PATTERN_SCATTER:
        describe_rooted(c, &c->send, send, &c->recv, recv);
        break;
    case PATTERN_ALLGATHER:
        describe_allgather(c, send, recv);
        break;
    case PATTERN_ALLTOALL:
        describe_alltoall(c, send, recv);
        break;
    case PATTERN_NEIGHBOR_ALLGATHER:
    case PATTERN_NEIGHBOR_ALLTOALL:
        return describe_neighbourly(c, send, recv);
    default:
        describe_reduction(c, send, recv);
    }
    return 0;
}
