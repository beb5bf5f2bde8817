#include "coll/worker.h"

#include <string.h>

#include "core/sizes.h"

static const struct listing *listing_of(struct vote vote, int rank)
{
    return shared_find(ballot_entry(vote.ballot, rank, vote.number)->listing);
}

/* The receiving edge for one that `from` sends on, or NULL. */
static const struct edge *counterpart(const struct collective *c, const struct listing *receiver,
                                      int from, const struct edge *sent)
{
    const struct edge *edges = listing_edges(receiver, RECEIVING);
    if (!collective_is_neighbourly(c))
        return &edges[from];
    for (int index = 0; index < receiver->edge_counts[RECEIVING]; index++)
        if (edges[index].peer == from && edges[index].key == sent->key)
            return &edges[index];
    return NULL;
}

bool worker_finds_match(struct vote vote, const struct collective *c)
{
    size_t unmatched = 0;
    for (int rank = 0; rank < c->comm->size; rank++)
        if (memcmp(listing_of(vote, rank)->signature, listing_of(vote, 0)->signature,
                   sizeof listing_of(vote, 0)->signature) != 0)
            return false;
    for (int rank = 0; rank < c->comm->size; rank++) {
        const struct listing *listing = listing_of(vote, rank);
        for (int index = 0; index < listing->edge_counts[RECEIVING]; index++)
            unmatched += listing_edges(listing, RECEIVING)[index].bytes;
        for (int index = 0; index < listing->edge_counts[SENDING]; index++) {
            const struct edge *sent = &listing_edges(listing, SENDING)[index];
            if (sent->bytes == 0)
                continue;
            const struct edge *received = counterpart(c, listing_of(vote, sent->peer), rank, sent);
            if (!received || received->bytes != sent->bytes)
                return false;
            unmatched -= sent->bytes;
        }
    }
    return unmatched == 0;
}

static bool map_rank(struct worker_rank *rank, struct context *context)
{
    const struct listing *listing = rank->listing;
    for (; rank->count < listing->name_count; rank->count++) {
        char *at =
            import_open(context, &listing->names[rank->count].name, &rank->imports[rank->count]);
        if (!at)
            return false;
        rank->shifts[rank->count] = (uintptr_t)at - listing->names[rank->count].at;
    }
    return true;
}

bool worker_open(struct worker *worker, struct vote vote, const struct listed_buffers *own,
                 struct call *call)
{
    const struct collective *c = own->sides[SENDING].c;
    bool has_layouts = false;
    for (int rank = 0; rank < c->comm->size; rank++)
        has_layouts = has_layouts || listing_of(vote, rank)->has_layouts;
    if ((collective_reduces(c) && !reduction_is_usable(own->context)) ||
        (has_layouts && !moves_can_place(own->context)))
        return false;
    if (!worker->ranks)
        worker->ranks =
            (struct worker_rank *)call_scratch(call, NULL, c->comm->size * sizeof *worker->ranks)
                .at;
    call->error = 0;

    /* It goes on after a refusal, so that every owner who needs to hears of one. */
    bool mapped = worker->ranks != NULL;
    for (; worker->ranks && worker->size < c->comm->size; worker->size++) {
        struct worker_rank *rank = &worker->ranks[worker->size];
        rank->listing = listing_of(vote, worker->size);
        rank->count = 0;
        mapped = map_rank(rank, own->context) && mapped;
    }
    worker->part_count = ballot_find_parts(vote.ballot, vote.number, worker->part_of);
    if (!mapped)
        worker_close(worker);
    return mapped;
}

void worker_close(struct worker *worker)
{
    while (worker->size) {
        struct worker_rank *rank = &worker->ranks[--worker->size];
        while (rank->count)
            import_release(rank->imports[--rank->count]);
    }
}

static size_t listing_bytes(const struct listing *listing)
{
    int placements = 0;
    for (int index = 0; index < listing->edge_counts[SENDING] + listing->edge_counts[RECEIVING];
         index++)
        if (listing->edges[index].bytes && listing->edges[index].placement >= placements)
            placements = listing->edges[index].placement + 1;
    return (size_t)((char *)(listing_placements(listing) + placements) - (const char *)listing);
}

void worker_copy_listings(struct worker *worker, struct call *call)
{
    worker->owns_listings = true;
    for (struct worker_rank *rank = worker->ranks; rank < worker->ranks + worker->size; rank++) {
        size_t bytes = listing_bytes(rank->listing);
        char *copy = call_scratch(call, NULL, bytes).at;
        if (copy)
            rank->listing = memcpy(copy, rank->listing, bytes);
        else
            worker->owns_listings = false;
    }
    call->error = 0;
}

bool worker_maps_the_same(const struct worker *one, const struct worker *other)
{
    for (int rank = 0; rank < one->size; rank++) {
        const struct worker_rank *ones = &one->ranks[rank], *others = &other->ranks[rank];
        if (ones->count != others->count)
            return false;
        for (int index = 0; index < ones->count; index++)
            if (ones->imports[index] != others->imports[index] ||
                ones->shifts[index] != others->shifts[index])
                return false;
    }
    return true;
}

/* One part of one call. */
struct part_work {
    const struct worker *worker;
    const struct collective *c;
    const struct reduction *reduction;
    int part;
};

static const struct edge *edge_of(const struct part_work *work, int rank, enum half half, int index)
{
    return &listing_edges(work->worker->ranks[rank].listing, half)[index];
}

static struct placement place(const struct part_work *work, int rank, const struct edge *edge)
{
    const struct worker_rank *owner = &work->worker->ranks[rank];
    const struct listed_placement *listed = &listing_placements(owner->listing)[edge->placement];
    struct placement placement = listed->placement;
    placement.origin += owner->shifts[listed->data];
    if (listed->table >= 0) {
        uintptr_t shift = owner->shifts[listed->table];
        placement.nodes = (const struct layout_node *)((uintptr_t)placement.nodes + shift);
        placement.entries = (const struct entry *)((uintptr_t)placement.entries + shift);
    }
    return placement;
}

static char *address_of(const struct part_work *work, int rank, enum half half, int peer)
{
    const struct edge *edge = edge_of(work, rank, half, peer);
    return (char *)place(work, rank, edge).origin + edge->offset;
}

static bool serves(const struct part_work *work, int rank)
{
    return collective_has_one_block(work->c) || work->worker->part_of[rank] == work->part;
}

/* This part's share of `count` elements, cut so that slices keep the buffers' alignment. */
static struct block_range slice(const struct part_work *work, size_t count)
{
    enum {
        GRAIN = 256
    };
    if (!collective_has_one_block(work->c))
        return (struct block_range){.bytes = count};
    size_t each = (count / GRAIN / work->worker->part_count + 1) * GRAIN;
    size_t first = smaller(each * work->part, count);
    return (struct block_range){.offset = first, .bytes = smaller(count - first, each)};
}

/* Queues what rank `from` sends. A contiguous block that goes to several ranks is read once. */
static int move_from(const struct part_work *work, int from, struct moves *moves)
{
    const struct collective *c = work->c;
    bool one_block = c->pattern == PATTERN_BCAST || c->pattern == PATTERN_ALLGATHER;
    char *source = NULL, *destinations[BALLOT_MOST_RANKS];
    size_t bytes = 0;
    int count = 0;
    for (int index = 0; index < work->worker->ranks[from].listing->edge_counts[SENDING]; index++) {
        const struct edge *sent = edge_of(work, from, SENDING, index);
        struct block_range range = slice(work, sent->bytes);
        if (range.bytes == 0 || !serves(work, sent->peer))
            continue;
        const struct edge *received =
            counterpart(c, work->worker->ranks[sent->peer].listing, from, sent);
        struct placement input = place(work, from, sent),
                         output = place(work, sent->peer, received);
        size_t read = sent->offset + range.offset, written = received->offset + range.offset;
        if (one_block && placement_is_run(&input) && placement_is_run(&output)) {
            source = (char *)input.origin + read;
            destinations[count++] = (char *)output.origin + written;
            bytes = range.bytes;
        } else {
            TRY(moves_add_placed(moves, &output, written, &input, read, range.bytes));
        }
    }
    return count ? moves_add(moves, source, destinations, count, bytes) : 0;
}

/* Queues the fold of what rank `last` receives, into the outputs of ranks `first` to `last`. */
static int reduce_to(const struct part_work *work, int first, int last, struct stream *stream)
{
    const struct reduction *reduction = work->reduction;
    char *sources[BALLOT_MOST_RANKS], *destinations[BALLOT_MOST_RANKS];
    struct reduce_operands operands = {sources, destinations, 0, 0, collective_scans(work->c)};
    size_t count = edge_of(work, last, RECEIVING, 0)->bytes / reduction->size;
    if (count == 0)
        return 0;
    for (int from = 0; from < work->c->comm->size; from++)
        if (edge_of(work, from, SENDING, last)->bytes)
            sources[operands.source_count++] = address_of(work, from, SENDING, last);
    for (int to = first; to <= last; to++)
        destinations[operands.destination_count++] = address_of(work, to, RECEIVING, 0);
    if (operands.source_count == 1 && operands.destination_count == 1 && work->c->comm->size == 1 &&
        sources[0] == destinations[0])
        return 0;
    struct block_range range = slice(work, count);
    return reduction_launch(stream, reduction, &operands, range.offset * reduction->extent,
                            range.bytes);
}

int worker_queue_part(const struct worker *worker, const struct listed_buffers *own, int part,
                      struct stream *stream)
{
    const struct collective *c = own->sides[SENDING].c;
    int size = c->comm->size;
    struct part_work work = {.worker = worker, .c = c, .reduction = &own->reduction, .part = part};
    if (c->pattern == PATTERN_REDUCE)
        return reduce_to(&work, c->root, c->root, stream);
    if (collective_reduces(c) && collective_has_one_block(c))
        return reduce_to(&work, c->pattern == PATTERN_EXSCAN, size - 1, stream);

    struct moves moves;
    moves_begin(&moves, stream);
    for (int turn = 0; turn < size; turn++) {
        /* Each worker begins at its own rank, so that they do not all read one GPU at once. */
        int rank = (c->comm->rank + turn) % size;
        if (!collective_reduces(c))
            TRY(move_from(&work, rank, &moves));
        else if (serves(&work, rank))
            TRY(reduce_to(&work, rank, rank, stream));
    }
    return moves_end(&moves);
}
