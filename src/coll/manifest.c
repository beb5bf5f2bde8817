#include "coll/manifest.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "datatype/moves.h"

static const struct hierarchy_node *own_node(const struct manifest *manifest)
{
    const struct coll_record *comm = manifest->collective->comm;
    return &comm->hierarchy.nodes[comm->hierarchy.node_of[comm->rank]];
}

static char *locate(const struct manifest *manifest, char *first, const struct posted_side *posted,
                    int peer)
{
    if (!first || !posted->has_block_per_peer)
        return first;
    return first + (size_t)(peer - (peer > posted->omitted)) * manifest->block_bytes;
}

/* A member is a rank of the team, and a peer a rank of the communicator. */
static char *source_of(const struct manifest *manifest, int member, int peer)
{
    const struct shared *shared = manifest->shared;
    return locate(manifest, shared->send[member].at, &shared->team->seats[member].posting.send,
                  peer);
}

static char *destination_of(const struct manifest *manifest, int member, int peer)
{
    const struct shared *shared = manifest->shared;
    return locate(manifest, shared->recv[member].at, &shared->team->seats[member].posting.recv,
                  peer);
}

static bool sends_to(const struct collective *c, int from, int to)
{
    return (c->pattern != PATTERN_GATHER || to == c->root) &&
           (c->pattern != PATTERN_SCATTER || from == c->root);
}

/* Bcast, Reduce and Allreduce: one block, made of every buffer that there is. */
static void list_buffers(struct cargo *cargo, const struct shared_side *sides, int members)
{
    for (int member = 0; member < members; member++)
        if (sides[member].at)
            cargo->addresses[cargo->width++] = sides[member].at;
    cargo->blocks = cargo->width > 0;
}

/* Gather, Scatter and Alltoall: a block for each pair of ranks, by sender and then by receiver. */
static void list_pairs(const struct manifest *manifest, struct cargo *cargo, int index)
{
    const struct hierarchy_node *node = &manifest->collective->comm->hierarchy.nodes[index];
    bool leaves = cargo == &manifest->out;
    const struct hierarchy_node *from = leaves ? own_node(manifest) : node;
    const struct hierarchy_node *to = leaves ? node : own_node(manifest);
    cargo->width = 1;
    for (int i = 0; from != to && i < from->size; i++)
        for (int j = 0; j < to->size; j++) {
            if (!sends_to(manifest->collective, from->ranks[i], to->ranks[j]))
                continue;
            cargo->addresses[cargo->blocks++] = leaves
                                                    ? source_of(manifest, i, to->ranks[j])
                                                    : destination_of(manifest, j, from->ranks[i]);
            cargo->node_blocks[index]++;
        }
}

/* Allgather and Reduce_scatter_block mirror each other. One cargo has a block for each rank, which
 * all the members share, and the other has each member's own. */
static void list_ranks(struct manifest *manifest, int index)
{
    const struct hierarchy_node *node = &manifest->collective->comm->hierarchy.nodes[index];
    bool reduces = collective_reduces(manifest->collective), is_own = node == own_node(manifest);
    struct cargo *all = reduces ? &manifest->out : &manifest->in;
    struct cargo *own = reduces ? &manifest->in : &manifest->out;
    all->width = own_node(manifest)->size;
    all->node_blocks[index] = node->size;
    own->width = 1;
    for (int i = 0; i < node->size; i++) {
        char **addresses = all->addresses + (size_t)all->blocks++ * all->width;
        addresses[0] = NULL;
        for (int member = 0; (reduces || !is_own) && member < all->width; member++)
            addresses[member] = reduces ? source_of(manifest, member, node->ranks[i])
                                        : destination_of(manifest, member, node->ranks[i]);
        if (is_own)
            own->addresses[own->blocks++] = reduces ? destination_of(manifest, i, node->ranks[i])
                                                    : source_of(manifest, i, node->ranks[i]);
    }
}

static void place(struct cargo *cargo, char **addresses, int *counts, size_t nodes)
{
    cargo->addresses = addresses;
    cargo->node_blocks = memset(counts, 0, nodes * sizeof *counts);
    cargo->counts = counts + nodes;
    cargo->displs = counts + 2 * nodes;
}

/* The two cargoes share the hierarchy's room, which is made once and fits any call. */
static bool reserve(struct manifest *manifest)
{
    struct coll_record *comm = manifest->collective->comm;
    struct hierarchy *hierarchy = &comm->hierarchy;
    size_t nodes = hierarchy->node_count, pairs = (size_t)comm->size * comm->team.size;
    if (!hierarchy->cargo_addresses)
        hierarchy->cargo_addresses = (char **)calloc(2 * pairs, sizeof(char *));
    if (!hierarchy->cargo_counts)
        hierarchy->cargo_counts = calloc(2 * nodes, 3 * sizeof(int));
    if (!hierarchy->cargo_addresses || !hierarchy->cargo_counts)
        return false;
    place(&manifest->out, hierarchy->cargo_addresses, hierarchy->cargo_counts, nodes);
    place(&manifest->in, hierarchy->cargo_addresses + pairs, hierarchy->cargo_counts + 3 * nodes,
          nodes);
    return true;
}

bool manifest_fill(struct manifest *manifest)
{
    const struct collective *c = manifest->collective;
    if (!reserve(manifest))
        return false;
    if (collective_has_one_block(c)) {
        list_buffers(&manifest->out, manifest->shared->send, c->comm->team.size);
        list_buffers(&manifest->in, manifest->shared->recv, c->comm->team.size);
        return true;
    }
    for (int node = 0; node < c->comm->hierarchy.node_count; node++) {
        if (c->pattern == PATTERN_ALLGATHER || c->pattern == PATTERN_REDUCE_SCATTER) {
            list_ranks(manifest, node);
        } else {
            list_pairs(manifest, &manifest->out, node);
            list_pairs(manifest, &manifest->in, node);
        }
    }
    return true;
}

static void count_cargo(const struct cargo *cargo, int nodes, int count)
{
    for (int node = 0, total = 0; node < nodes; node++) {
        cargo->displs[node] = total;
        cargo->counts[node] = cargo->node_blocks[node] * count;
        total += cargo->counts[node];
    }
}

void manifest_count(const struct manifest *manifest, int count)
{
    int nodes = manifest->collective->comm->hierarchy.node_count;
    count_cargo(&manifest->out, nodes, count);
    count_cargo(&manifest->in, nodes, count);
}

int manifest_copy_local(const struct manifest *manifest, struct stream *stream)
{
    const struct collective *c = manifest->collective;
    if (collective_has_one_block(c) || collective_reduces(c))
        return 0;
    const struct hierarchy_node *node = own_node(manifest);
    struct moves copies;
    moves_begin(&copies, stream);
    for (int from = 0; from < node->size; from++)
        for (int to = 0; to < node->size; to++) {
            if (!sends_to(c, node->ranks[from], node->ranks[to]) ||
                (from == to && c->comm->team.seats[from].posting.keeps_own))
                continue;
            char *destination = destination_of(manifest, to, node->ranks[from]);
            TRY(moves_add(&copies, source_of(manifest, from, node->ranks[to]), &destination, 1,
                          manifest->block_bytes));
        }
    return moves_end(&copies);
}
