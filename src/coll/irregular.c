#include "coll/irregular.h"

#include "coll/slices.h"
#include "coll/tails.h"
#include "datatype/moves.h"
#include "datatype/reduce_sum.h"

static struct exchange_block slice_of(const struct exchange *x, struct exchange_block block,
                                      size_t round)
{
    size_t row = x->rounds * x->grain;
    size_t width = larger((block.bytes + row - 1) / row * x->grain, x->narrowest);
    width = x->tails ? x->block_bytes : width;
    size_t first = smaller(round * width, block.bytes);
    return (struct exchange_block){block.view, block.offset + first,
                                   smaller(width, block.bytes - first)};
}

/* Neighbor_allgather and Neighbor_alltoall have one count for a side, and no displacements. */
static bool has_one_count(const struct exchange *x)
{
    return x->tails && !x->function->send.counts && !x->function->recv.counts;
}

/* The first block that has bytes, or the number of blocks. */
static int first_used(const struct exchange_side *side)
{
    int block = 0;
    while (block < side->blocks && !side->list[block].bytes)
        block++;
    return block;
}

/* With one count, a missing neighbour has a place in a bounce buffer too. Otherwise 0. */
static size_t pitch_of(const struct exchange *x, const struct exchange_side *side)
{
    return has_one_count(x) && side->blocks ? slice_of(x, side->list[first_used(side)], 0).bytes
                                            : 0;
}

size_t irregular_chunk_bytes(const struct exchange *x, const struct exchange_side *side)
{
    size_t bytes = 0, pitch = pitch_of(x, side);
    for (int block = 0; block < side->blocks; block++)
        bytes += larger(slice_of(x, side->list[block], 0).bytes, pitch);
    return bytes;
}

/* For the arrays of a struct varied_argument. */
#define NOTE_BYTES_PER_BLOCK (2 * sizeof(MPI_Aint) + 2 * sizeof(int))
_Static_assert(sizeof(MPI_Datatype) <= sizeof(MPI_Aint), "a type must fit its place in the notes");

size_t irregular_note_bytes(const struct exchange *x)
{
    return 2 * NOTE_BYTES_PER_BLOCK * x->size;
}

char *irregular_host_base(const struct exchange *x, const struct exchange_side *side)
{
    char *low = NULL, *high = NULL;
    for (int index = 0; side->view && index < side->blocks; index++) {
        const struct exchange_block *block = &side->list[index];
        if (block->bytes == 0)
            continue;
        if (!block->view || view_on_device(block->view) || !block->view->contiguous)
            return NULL;
        char *at = block->view->contiguous + block->offset;
        if (low && has_one_count(x) && at != low + (index - first_used(side)) * block->bytes)
            return NULL;
        low = !low || at < low ? at : low;
        high = !high || at + block->bytes > high ? at + block->bytes : high;
    }
    return (uintptr_t)high - (uintptr_t)low <= INT_MAX ? low : NULL;
}

/* One chunk's copies in one direction. */
struct batch {
    struct stream *stream;
    bool reads, by_kernel;
    struct moves moves;
};

static int copy_slice(struct batch *batch, struct exchange_block slice, struct spot packed)
{
    struct placement placement, run = placement_of_run(packed.at);
    bool by_kernel =
        batch->by_kernel && exchange_can_queue(slice, batch->stream) && !slice.view->mixed;
    if (by_kernel)
        TRY(view_place(slice.view, batch->stream, &placement, &by_kernel));
    if (!by_kernel)
        return exchange_copy_block(slice, batch->reads, packed, batch->stream);
    return batch->reads
               ? moves_add_placed(&batch->moves, &run, 0, &placement, slice.offset, slice.bytes)
               : moves_add_placed(&batch->moves, &placement, slice.offset, &run, 0, slice.bytes);
}

int irregular_copy(const struct exchange *x, const struct exchange_side *side,
                   const struct chunk *chunk, struct spot packed, struct stream *stream)
{
    struct batch batch = {stream, .reads = side == &x->send};
    size_t pitch = pitch_of(x, side);
    int count = 0;
    for (int block = 0; block < side->blocks; block++)
        count += slice_of(x, side->list[block], chunk->index).bytes > 0;
    batch.by_kernel = stream && slices_want_kernel(count, packed, stream);
    if (batch.by_kernel)
        moves_begin(&batch.moves, stream);
    for (int block = 0; block < side->blocks; block++) {
        struct exchange_block slice = slice_of(x, side->list[block], chunk->index);
        if (slice.bytes && slice.view)
            TRY(copy_slice(&batch, slice, packed));
        packed = spot_plus(packed, larger(slice.bytes, pitch));
    }
    return batch.by_kernel ? moves_end(&batch.moves) : 0;
}

/* A buffer argument of the host's call. `first` is where the first block's slice is. */
struct varied_argument {
    char *at, *first;
    MPI_Aint *wide_displs;
    MPI_Datatype *types;
    int *counts, *displs;
    MPI_Datatype type; /* where the call has one for all blocks */
};

static struct varied_argument
describe_side(const struct exchange *x, const struct exchange_side *side, const struct chunk *chunk)
{
    bool sends = side == &x->send;
    char *at = side->direct ? side->direct : (sends ? chunk->out : chunk->in).spot.at;
    MPI_Aint *notes =
        (MPI_Aint *)(chunk->notes.spot.at + (sends ? 0 : NOTE_BYTES_PER_BLOCK * x->size));
    int *counts = (int *)(notes + 2 * (size_t)x->size), *displs = counts + x->size;
    MPI_Datatype *types = (MPI_Datatype *)(notes + x->size);
    MPI_Datatype type = MPI_BYTE;
    size_t packed = 0, pitch = pitch_of(x, side);
    for (int block = 0; block < x->size; block++) {
        struct exchange_block slice = {0};
        if (block < side->blocks)
            slice = slice_of(x, side->list[block], chunk->index);
        counts[block] = (int)(slice.bytes / x->element_bytes);
        displs[block] = !slice.bytes   ? 0
                        : side->direct ? (int)(slice.view->contiguous + slice.offset - at)
                                       : (int)packed;
        notes[block] = displs[block];
        types[block] =
            x->tails ? tails_type_of_head(x->tails, sends ? SENDING : RECEIVING, block) : MPI_BYTE;
        if (types[block] != MPI_BYTE) {
            counts[block] = 1;
            type = types[block];
        }
        packed += larger(slice.bytes, pitch);
    }
    char *first = at ? at + displs[0] : NULL;
    /* MPICH 4.0 ignores the displacement of a lone rank's Allgatherv. */
    if (x->size == 1)
        notes[0] = displs[0] = 0;
    return (struct varied_argument){
        x->size > 1 ? at : first, first, notes, types, counts, displs, type};
}

/* For a call that has_one_count. Hosts check a side that has no neighbours too, and Open MPI
 * compares it with the other. */
static int describe_evenly(const struct exchange *x, struct exchange_side *side,
                           const struct varied_argument *varied, struct chunk_argument *even)
{
    const struct exchange_side *other = side == &x->send ? &x->recv : &x->send;
    bool has_peers = x->tails->lanes[side == &x->send ? SENDING : RECEIVING].has_peers;
    int head = (int)pitch_of(x, has_peers ? side : other);
    *even = (struct chunk_argument){side->blocks ? varied->at : (char *)varied->counts,
                                    varied->type == MPI_BYTE ? head : 1, varied->type};
    if (!side->direct)
        return 0;
    size_t block_bytes = side->list[first_used(side)].bytes;
    even->at = side->direct - first_used(side) * block_bytes;
    return exchange_space_out(side, block_bytes, even);
}

static int call_evenly(struct exchange *x, const struct varied_argument *varied_out,
                       const struct varied_argument *varied_in, MPI_Request *request)
{
    struct chunk_argument out, in;
    TRY(describe_evenly(x, &x->send, varied_out, &out));
    TRY(describe_evenly(x, &x->recv, varied_in, &in));
    return x->pattern == PATTERN_NEIGHBOR_ALLGATHER
               ? EXCHANGE_CALL(Neighbor_allgather, Ineighbor_allgather, out.at, out.count, out.type,
                               in.at, in.count, in.type)
               : EXCHANGE_CALL(Neighbor_alltoall, Ineighbor_alltoall, out.at, out.count, out.type,
                               in.at, in.count, in.type);
}

/* A head may come shorter than its room, and the rest of a host block then stays as it is. */
static void expect_heads(struct exchange *x, const struct varied_argument *in)
{
    for (int index = 0; !x->recv.direct && !x->in_place && index < x->recv.blocks; index++) {
        struct exchange_block head = slice_of(x, x->recv.list[index], 0);
        if (head.bytes && head.view && !view_on_device(head.view))
            error_keep(x->origin, &x->error,
                       view_fetch(head.view, head.offset, head.bytes,
                                  (struct spot){in->at + in->displs[index], PLACE_PAGEABLE}));
    }
    tails_guard(x->tails, in->at, in->displs);
}

int irregular_call_host(struct exchange *x, struct chunk *chunk)
{
    struct varied_argument in = describe_side(x, &x->recv, chunk), out = in;
    bool has_types = x->tails && x->function->recv.types;
    MPI_Request *request = &chunk->request;
    if (!x->in_place)
        out = describe_side(x, &x->send, chunk);
    if (x->tails) {
        tails_announce(x->tails, out.at, out.displs);
        expect_heads(x, &in);
    }
    if (x->in_place)
        out.at = MPI_IN_PLACE;
    if (has_one_count(x))
        return call_evenly(x, &out, &in, request);
    switch (x->pattern) {
    case PATTERN_GATHER:
        return EXCHANGE_CALL(Gatherv, Igatherv, out.first, *out.counts, out.type, in.at, in.counts,
                             in.displs, in.type, x->root);
    case PATTERN_SCATTER:
        return EXCHANGE_CALL(Scatterv, Iscatterv, out.at, out.counts, out.displs, out.type,
                             in.first, *in.counts, in.type, x->root);
    case PATTERN_ALLGATHER:
        return EXCHANGE_CALL(Allgatherv, Iallgatherv, out.first, *out.counts, out.type, in.at,
                             in.counts, in.displs, in.type);
    case PATTERN_ALLTOALL:
        return has_types ? EXCHANGE_CALL(Alltoallw, Ialltoallw, out.at, out.counts, out.displs,
                                         out.types, in.at, in.counts, in.displs, in.types)
                         : EXCHANGE_CALL(Alltoallv, Ialltoallv, out.at, out.counts, out.displs,
                                         out.type, in.at, in.counts, in.displs, in.type);
    case PATTERN_NEIGHBOR_ALLGATHER:
        return EXCHANGE_CALL(Neighbor_allgatherv, Ineighbor_allgatherv, out.first, *out.counts,
                             out.type, in.at, in.counts, in.displs, in.type);
    case PATTERN_NEIGHBOR_ALLTOALL:
        return has_types
                   ? EXCHANGE_CALL(Neighbor_alltoallw, Ineighbor_alltoallw, out.at, out.counts,
                                   out.wide_displs, out.types, in.at, in.counts, in.wide_displs,
                                   in.types)
                   : EXCHANGE_CALL(Neighbor_alltoallv, Ineighbor_alltoallv, out.at, out.counts,
                                   out.displs, out.type, in.at, in.counts, in.displs, in.type);
    default:
        return EXCHANGE_CALL(Reduce_scatter, Ireduce_scatter, out.at, in.first, out.counts,
                             x->element, reduce_op_for_host(x->op, x->element));
    }
}
