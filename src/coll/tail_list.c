/* Which blocks of a call are long, and in which order their tails go. */
#include <stdlib.h>

#include "coll/algorithm.h"
#include "coll/edges.h"
#include "coll/slices.h"
#include "coll/tails.h"
#include "core/job.h"
#include "core/quirks.h"

/* A shorter block takes little longer than the messages that a tail would add. */
#define SHORTEST_SHARE ((size_t)64 << 10)

#define LONGEST_IN_ONE_PACKET ((size_t)1 << 10)

/* A rank's heads together are a chunk and a half, so that few blocks of a round size end just where
 * their tails would begin. Displacements must fit an int. */
static size_t head_bytes(const struct collective *c, const struct pair_tags *tags)
{
    size_t peers = collective_is_neighbourly(c) && tags->most_neighbours ? tags->most_neighbours
                                                                         : c->comm->size;
    size_t share =
        larger(settings.chunk_size / peers, smaller(SHORTEST_SHARE, settings.chunk_size));
    return smaller(share + share / 2, INT_MAX / peers) / SLICE_GRAIN * SLICE_GRAIN;
}

struct call_sizes {
    size_t longest_block, largest_side;
    bool refuses_bytes;
};

/* Returns their bytes. Counts so large that those overflow are refused later. */
static size_t measure_blocks(struct call_sizes *sizes, enum half half, MPI_Datatype handle,
                             size_t longest_count, size_t total_count)
{
    struct datatype *type = NULL;
    /* A rank that cannot tell takes part, which is right whatever its peers do. */
    if (total_count && datatype_get(handle, &type))
        sizes->longest_block = SIZE_MAX;
    if (!type)
        return 0;
    size_t size = type->size;
    sizes->longest_block = larger(sizes->longest_block, longest_count * size);
    if (half == RECEIVING && quirks.mixed_types_refuse_bytes &&
        longest_count * size > LONGEST_IN_ONE_PACKET && datatype_bytewise(type) != type->handle)
        sizes->refuses_bytes = true;
    datatype_release(type);
    return total_count * size;
}

static void measure_side(struct call_sizes *sizes, const struct collective *c, enum half half)
{
    const struct side *side = collective_side(c, half);
    const struct blocks *blocks = &side->blocks;
    size_t bytes = 0, longest_count = 0, total_count = 0;
    if (!side->syntax || (side_varies(side) && !blocks->counts) ||
        (side->syntax->types && !blocks->types))
        return;
    for (int block = 0; block < side->length; block++) {
        size_t count = side_has_data(c, side, block) ? side_count(side, block) : 0;
        longest_count = larger(longest_count, count);
        total_count += count;
        if (side->syntax->types)
            bytes += measure_blocks(sizes, half, blocks->types[block], count, count);
    }
    if (!side->syntax->types)
        bytes = measure_blocks(sizes, half, blocks->type, longest_count, total_count);
    sizes->largest_side = larger(sizes->largest_side, bytes);
}

static bool measure_want(const struct collective *c, const struct pair_tags *tags)
{
    struct call_sizes sizes = {0};
    measure_side(&sizes, c, SENDING);
    measure_side(&sizes, c, RECEIVING);
    return sizes.longest_block >= head_bytes(c, tags) || sizes.refuses_bytes ||
           (c->on_device && algorithm_fills_chunks(sizes.largest_side));
}

bool tails_are_wanted(struct collective *c, const struct pair_tags *tags)
{
    if (c->wants_tails == ANSWER_UNKNOWN && collective_arrays_are_host(c))
        c->wants_tails = measure_want(c, tags) ? ANSWER_YES : ANSWER_NO;
    return c->wants_tails == ANSWER_YES;
}

/* Edges between the same two ranks differ in tag, so that room to spare in one takes no piece of
 * another. */
static struct tail tail_of_edge(const struct collective *c, enum half half, int edge, int block)
{
    int peer = edge_peer(c, half, edge);
    unsigned number = edge_number(c, half, edge);
    uint64_t turn = ((uint64_t)c->comm->rank + peer) % c->comm->size;
    return (struct tail){block, peer, (int)(2 * number % PAIR_TAGS_PER_CALL),
                         .key = turn << 32 | number};
}

static bool has_peers(const struct collective *c, enum half half)
{
    for (int edge = 0; edge < edge_count(c, half); edge++)
        if (edge_block(c, half, edge) != NO_BLOCK)
            return true;
    return false;
}

static int compare_keys(const void *a, const void *b)
{
    uint64_t first = ((const struct tail *)a)->key, second = ((const struct tail *)b)->key;
    return (first > second) - (first < second);
}

/* With no `list` it only counts. */
static int list_lane(const struct collective *c, enum half half, size_t head, struct tail *list)
{
    const struct side *side = collective_side(c, half);
    int count = 0;
    for (int edge = 0; edge < edge_count(c, half); edge++) {
        int block = edge_block(c, half, edge);
        if (block == NO_BLOCK || side_bytes(c, side, block) < head)
            continue;
        if (list)
            list[count] = tail_of_edge(c, half, edge, block);
        count++;
    }
    if (list)
        qsort(list, count, sizeof *list, compare_keys);
    return count;
}

static int translate_ranks(struct communicator *comm, struct tail *list, int count)
{
    int error = 0;
    job_lock();
    for (struct tail *tail = list; !error && tail < list + count; tail++) {
        struct peer *peer;
        error = communicator_peer(comm, tail->rank, &peer);
        tail->rank = error ? MPI_PROC_NULL : peer->rank;
    }
    job_unlock();
    return error;
}

MPI_Datatype tails_type_of_head(const struct tails *tails, enum half half, int block)
{
    const struct side *side = tails->c ? collective_side(tails->c, half) : NULL;
    bool is_hollow = side && block < side->length && side_has_data(tails->c, side, block) &&
                     side_type(side, block)->size == 0;
    return is_hollow ? pair_tags_empty_type : MPI_BYTE;
}

int tails_list(const struct collective *c, const struct pair_tags *tags, unsigned call_number,
               struct call *call, struct tails **listed)
{
    size_t head = head_bytes(c, tags);
    int count = list_lane(c, SENDING, head, NULL) + list_lane(c, RECEIVING, head, NULL);
    struct tails *tails =
        (struct tails *)call_scratch(call, NULL, sizeof *tails + count * sizeof(struct tail)).at;
    if (!tails)
        return fail_no_memory();
    *tails =
        (struct tails){.call_number = call_number, .head_bytes = head, .in_place = c->in_place};
    struct tail *list = (struct tail *)(tails + 1), *rest = list;
    for (enum half half = 0; half < HALVES; half++) {
        tails->lanes[half].list = rest;
        tails->lanes[half].count = list_lane(c, half, head, rest);
        tails->lanes[half].has_peers = has_peers(c, half);
        rest += tails->lanes[half].count;
    }
    *listed = tails;
    if (call->form == CALL_PERSISTENT)
        return 0;
    tails->c = c;
    tails->comm = pair_tags_comm;
    tails->tag = pair_tags_of_call(tags, call_number);
    return translate_ranks(c->comm, list, count);
}
