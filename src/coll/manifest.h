/* What a node's leader moves in a regular collective across nodes: which of its ranks' blocks make
 * up each chunk that the leaders exchange, and which never leave the GPUs.
 */
#ifndef GPUMPI_COLL_MANIFEST_H
#define GPUMPI_COLL_MANIFEST_H

#include "coll/share.h"

/* The blocks that leave or enter the node, in the order in which a chunk holds their slices. Each
 * is folded from, or handed out to, `width` addresses; the first is NULL if the node has it
 * already. */
struct cargo {
    int blocks, width;
    char **addresses;
    int *node_blocks;     /* how many belong to each node, for the host MPI's `v` forms */
    int *counts, *displs; /* the same in elements, set by manifest_count */
};

/* Set the first three, and zero the rest. All of the team's buffers must be mapped. */
struct manifest {
    const struct collective *collective;
    const struct shared *shared;
    size_t block_bytes;
    struct cargo out, in;
};

/* Lists the cargoes, in memory of the communicator's. False if that is lacking. */
bool manifest_fill(struct manifest *manifest);

/* Sets `counts` and `displs` for a chunk with `count` elements of each block. */
void manifest_count(const struct manifest *manifest, int count);

/* Queues the copies of the blocks that have both ends on this node and are in no cargo. */
int manifest_copy_local(const struct manifest *manifest, struct stream *stream);

#endif
