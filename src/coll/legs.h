/* Plans a collective across nodes as a few legs, each within the nodes or between them, so that
 * every byte enters and leaves a node once, and every carrier (topology/node_map.h) moves an equal
 * share of them. This is arithmetic alone; by_node.c runs the legs.
 */
#ifndef GPUMPI_COLL_LEGS_H
#define GPUMPI_COLL_LEGS_H

#include "coll/coll.h"
#include "topology/node_map.h"

enum leg_kind {
    /* On the GPUs of one node. `bytes` are cut into one `share` for each carrier. */
    LEG_REDUCE_SHARES, /* Each carrier gets its share of the reduction of all inputs. */
    LEG_SPREAD_SHARES, /* Every rank gets them all; in place if the ends are the same. */
    LEG_GATHER_SHARES, /* The root gets them. */
    LEG_BROADCAST,
    /* Likewise, where `bytes` are one block. */
    LEG_LOCAL_BLOCKS, /* The call itself, for the blocks that stay on the node. */
    LEG_SPREAD_RAILS, /* Every rank gets each carrier's blocks, which are those of its rail. */
    /* On this rank's GPU. */
    LEG_SORT_BY_RAIL, /* Copies a block for each rank, in the order of the rails. */
    LEG_COPY,
    LEG_FOLD, /* Reduces the pieces that a tier has sent, with this rank's own and into that. */
    /* Through host memory, in chunks. `bytes` are one block. */
    LEG_RAIL,
    LEG_WIDE_RAIL,
    LEG_TIER,         /* This rank's own block stays where it is. */
    LEG_REMOTE_BLOCKS /* The call itself, for the blocks that LEG_LOCAL_BLOCKS leaves. */
};

/* Each holds packed bytes on the device. */
enum leg_buffer {
    BUFFER_NONE,
    BUFFER_SEND,
    BUFFER_RECV, /* also MPI_Bcast's one buffer */
    BUFFER_SCRATCH,
    BUFFER_COUNT
};

struct leg_end {
    enum leg_buffer buffer;
    size_t offset;
    int blocks; /* for a leg through host memory */
};

struct leg {
    enum leg_kind kind;
    enum pattern pattern; /* of a leg between ranks */
    int root;             /* among those ranks */
    size_t bytes, share;
    struct leg_end from, to;
    int tier, index; /* for LEG_FOLD and LEG_TIER: which, and this rank's number in it */
};

enum {
    MOST_LEGS = 3 + 3 * MOST_TIERS
};

struct legs {
    int count;
    struct leg list[MOST_LEGS];
    size_t scratch_bytes;
};

/* One rank's part in a regular call that is no scan. */
struct legs_call {
    enum pattern pattern;
    int rank, root;
    size_t block_bytes;
    bool in_place;
    bool folds; /* The GPUs reduce between nodes too, and the host MPI only moves data. */
};

void legs_plan(struct legs *legs, const struct node_map *map, struct legs_call call);

/* The length of each carrier's share of `bytes`, but for the last ones'. */
size_t legs_even_share(const struct node_map *map, size_t bytes);

/* Where the share of the carrier in `place` begins, and its length. Passengers have none. */
size_t leg_share_offset(const struct leg *leg, int place);
size_t leg_share_bytes(const struct leg *leg, int place);

#endif
