/* The descriptor of a collective: which blocks the call reads and writes on this rank, in the terms
 * that every algorithm and every form shares. It may be moved by assignment.
 */
#ifndef GPUMPI_COLL_COLLECTIVE_H
#define GPUMPI_COLL_COLLECTIVE_H

#include "coll/coll.h"
#include "datatype/op.h"

enum {
    EVERY_PEER = -1,
    BLOCK_OF_PEER = -1,
    NO_BLOCK = -2
};

enum half {
    SENDING,
    RECEIVING,
    HALVES
};

/* The sending or the receiving half of a call. */
struct side {
    const struct blocks_syntax *syntax; /* NULL if MPI ignores the side on this rank */
    struct blocks blocks;
    const char *name;      /* of the parameter that holds the buffer */
    bool in_recv;          /* That is the receive buffer, as for both sides of a call in place. */
    int length;            /* how many blocks the argument has */
    int peer;              /* the one rank that it deals with, or EVERY_PEER */
    int block;             /* the one block that serves its peers, or BLOCK_OF_PEER */
    const int *neighbours; /* A block is left alone if its entry here is MPI_PROC_NULL. */
    /* Set by collective_own. */
    struct datatype *type, **types;
    const MPI_Count *starts; /* the displacements that MPI_Reduce_scatter implies */
};

struct collective {
    const struct coll_function *function;
    struct communicator *comm;
    enum pattern pattern;
    int root; /* 0 where the pattern has none */
    MPI_Op op;
    bool in_place;  /* Both sides have the same buffer. */
    bool keeps_own; /* This rank's block for itself is already where it belongs. */
    struct side send, recv;
    /* Set by collective_survey: which kinds of memory hold bytes that the call touches. */
    bool on_host, on_device;
    enum answer wants_tails; /* kept by tails_are_wanted */
    /* Set by collective_own. */
    bool holds_op;
    bool is_valid; /* as far as can be told without the host MPI, which will complain if not */
    bool aliased;  /* A send buffer is a receive buffer too, which some hosts refuse. */
};

/* Fills in the descriptor without reading the arrays. `args->comm` is not MPI_COMM_NULL. */
int collective_describe(struct collective *c, const struct coll_function *function,
                        const struct coll_args *args);

/* Whether the counts, displacements and types can be read as they are. */
bool collective_arrays_are_host(const struct collective *c);

/* Finds where the blocks are. Call once the arrays can be read. It allocates nothing. */
void collective_survey(struct collective *c);

/* Copies the arrays that are on the device to the call's memory, and with `all` the others too. The
 * descriptor and `args` then point to the copies. Errors go to the call. */
void collective_fetch_arrays(struct collective *c, struct call *call, struct coll_args *args,
                             bool all);

/* Takes references to the datatypes and the operation, so that the descriptor can outlive the call,
 * and checks it. Errors go to the call. Follow it with collective_disown in any case. */
void collective_own(struct collective *c, struct call *call, const struct coll_args *args);
void collective_disown(struct collective *c);

/* The largest buffer on any rank, where collective_has_common_sizes. 0 if not, or if it is invalid.
 */
size_t collective_common_bytes(const struct collective *c);

/* The larger of what this rank sends and what it receives. The descriptor is an owned one. */
size_t collective_own_bytes(const struct collective *c);

/* Whether the host pairs a repeated neighbour's blocks in another way than MPI says. A result must
 * not depend on its route, so such a call is staged whole. */
bool collective_mispairs_repeats(const struct collective *c);

static inline bool collective_is_mispaired(const struct collective *c)
{
    return collective_mispairs_repeats(c) && communicator_repeats_neighbours(c->comm);
}

/* Whether the call is the sum of like calls on slices of its blocks, cut between elements.
 * Every rank of a valid call on an intracommunicator finds the same. */
bool collective_is_divisible(const struct collective *c);

/* Whether chunks of it need datatype/reduce_pair.h. */
bool collective_reduces_padded_pairs(const struct collective *c);

/* Whether it is a reduction that only the host MPI can do. */
bool collective_lacks_kernel(const struct collective *c);

static inline bool collective_reduces(const struct collective *c)
{
    return c->pattern >= PATTERN_REDUCE;
}

static inline bool collective_scans(const struct collective *c)
{
    return c->pattern >= PATTERN_SCAN;
}

static inline bool collective_is_neighbourly(const struct collective *c)
{
    return c->pattern == PATTERN_NEIGHBOR_ALLGATHER || c->pattern == PATTERN_NEIGHBOR_ALLTOALL;
}

/* Whether all blocks on all ranks have one length. */
static inline bool collective_is_regular(const struct collective *c)
{
    return !c->function->send.counts && !c->function->recv.counts && !collective_is_neighbourly(c);
}

/* Whether every rank can tell every other's sizes from its own arguments. */
static inline bool collective_has_common_sizes(const struct collective *c)
{
    return collective_is_regular(c) || c->pattern == PATTERN_ALLGATHER || collective_reduces(c);
}

static inline const struct side *collective_side(const struct collective *c, enum half half)
{
    return half == SENDING ? &c->send : &c->recv;
}

/* Whether every buffer of the call is a single block. */
static inline bool collective_has_one_block(const struct collective *c)
{
    return c->pattern == PATTERN_BCAST ||
           (collective_reduces(c) && c->pattern != PATTERN_REDUCE_SCATTER);
}

static inline bool side_varies(const struct side *side)
{
    return side->syntax->counts != NULL;
}

static inline MPI_Count integer_at(const void *array, size_t width, int index)
{
    return width == sizeof(int) ? ((const int *)array)[index] : ((const MPI_Count *)array)[index];
}

static inline MPI_Count side_count(const struct side *side, int block)
{
    return side_varies(side) ? integer_at(side->blocks.counts, side->syntax->count_width, block)
                             : side->blocks.count;
}

/* In elements, or in a `w` form in bytes. */
static inline MPI_Count side_displacement(const struct side *side, int block)
{
    if (side->syntax->displs)
        return integer_at(side->blocks.displs, side->syntax->displ_width, block);
    return side_varies(side) ? side->starts[block] : block * side->blocks.count;
}

/* These two need an owned descriptor. The type is NULL if it is invalid. */
static inline struct datatype *side_type(const struct side *side, int block)
{
    return side->types ? side->types[block] : side->type;
}

static inline char *side_address(const struct side *side, int block)
{
    MPI_Count unit = side->types ? 1 : side->type->extent;
    return (char *)((uintptr_t)side->blocks.buffer +
                    (uintptr_t)side_displacement(side, block) * (uintptr_t)unit);
}

/* Whether the call touches a block through this side. */
static inline bool side_uses(const struct collective *c, const struct side *side, int block)
{
    if (side->block != BLOCK_OF_PEER)
        return block == side->block;
    if (side->neighbours)
        return side->neighbours[block] != MPI_PROC_NULL;
    return !c->keeps_own || block != c->comm->rank;
}

static inline bool side_has_data(const struct collective *c, const struct side *side, int block)
{
    return side_uses(c, side, block) && side_count(side, block) > 0;
}

/* Those that it touches, for an owned descriptor. */
static inline size_t side_bytes(const struct collective *c, const struct side *side, int block)
{
    return side_has_data(c, side, block) ? side_count(side, block) * side_type(side, block)->size
                                         : 0;
}

#endif
