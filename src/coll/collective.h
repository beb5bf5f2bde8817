/* What one collective call reads and writes on this rank, in the terms that every route shares. */
#ifndef GPUMPI_COLL_COLLECTIVE_H
#define GPUMPI_COLL_COLLECTIVE_H

#include "coll/communicator.h"
#include "pipeline/call.h"

/* A buffer argument made of blocks. Like a buffer_arg, it points at the wrapper's parameters. */
struct blocks {
    const char *name;
    void **pointer;
    MPI_Count count;                 /* of every block, unless there are `counts` */
    MPI_Datatype *type;              /* of every block, unless there are `types` */
    struct array_arg counts, displs; /* `v` and `w` forms */
    struct array_arg types;          /* `w` forms, whose displacements are in bytes */
};

static inline bool blocks_vary(const struct blocks *blocks)
{
    return blocks->counts.pointer != NULL;
}

static inline MPI_Count blocks_count(const struct blocks *blocks, int index)
{
    return blocks_vary(blocks) ? array_at(blocks->counts, index) : blocks->count;
}

static inline MPI_Count blocks_displacement(const struct blocks *blocks, int index)
{
    return blocks_vary(blocks) ? array_at(blocks->displs, index) : index * blocks->count;
}

static inline MPI_Datatype blocks_type(const struct blocks *blocks, int index)
{
    return blocks->type ? *blocks->type : ((const MPI_Datatype *)*blocks->types.pointer)[index];
}

enum {
    EVERY_PEER = -1,
    BLOCK_OF_PEER = -1,
    NO_BLOCK = -2
};

/* The sending or the receiving half of a call. A zeroed side is one that MPI ignores here. */
struct side {
    struct blocks *blocks;
    int length;            /* how many blocks the argument has */
    int peer;              /* the one rank that it deals with, or EVERY_PEER */
    int block;             /* the one block that serves its peers, or BLOCK_OF_PEER */
    const int *neighbours; /* A block is left alone if its entry here is MPI_PROC_NULL. */
};

enum pattern {
    PATTERN_BCAST,
    PATTERN_GATHER,
    PATTERN_SCATTER,
    PATTERN_ALLGATHER,
    PATTERN_ALLTOALL,
    PATTERN_NEIGHBOUR,
    PATTERN_REDUCE,
    PATTERN_ALLREDUCE,
    PATTERN_REDUCE_SCATTER
};

struct collective {
    struct call *call;
    struct coll_record *comm;
    enum pattern pattern;
    int root; /* 0 where the pattern has none */
    MPI_Op op;
    bool irregular;         /* a `v` or `w` form: no rank need know the others' sizes */
    bool keeps_own;         /* This rank's block for itself is already where it belongs. */
    struct side send, recv; /* in place, both have the same buffer */
};

static inline bool collective_reduces(const struct collective *collective)
{
    return collective->pattern >= PATTERN_REDUCE;
}

/* Whether every buffer of the call is a single block. */
static inline bool collective_has_one_block(const struct collective *collective)
{
    return collective->pattern == PATTERN_BCAST || collective->pattern == PATTERN_REDUCE ||
           collective->pattern == PATTERN_ALLREDUCE;
}

static inline bool collective_in_place(const struct collective *collective)
{
    const struct blocks *send = collective->send.blocks, *recv = collective->recv.blocks;
    return send && recv && send->pointer == recv->pointer;
}

/* The block that goes to or comes from a rank of an intracommunicator, or NO_BLOCK. */
static inline int side_block_for(const struct collective *collective, const struct side *side,
                                 int peer)
{
    if (!side->blocks || (side->peer != EVERY_PEER && side->peer != peer) ||
        (collective->keeps_own && peer == collective->comm->rank))
        return NO_BLOCK;
    return side->block == BLOCK_OF_PEER ? peer : side->block;
}

/* Whether the call touches a block through this side. */
static inline bool side_uses(const struct collective *collective, const struct side *side,
                             int block)
{
    if (side->block != BLOCK_OF_PEER)
        return block == side->block;
    if (side->neighbours)
        return side->neighbours[block] != MPI_PROC_NULL;
    return !collective->keeps_own || block != collective->comm->rank;
}

#endif
