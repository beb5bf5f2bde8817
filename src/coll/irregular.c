#include "coll/irregular.h"

#include "coll/slices.h"
#include "datatype/moves.h"
#include "datatype/reduce_sum.h"

static struct exchange_block slice_of(const struct exchange *x, struct exchange_block block,
                                      size_t round)
{
    size_t row = x->rounds * SLICE_GRAIN;
    size_t width = larger((block.bytes + row - 1) / row * SLICE_GRAIN, x->narrowest);
    size_t first = smaller(round * width, block.bytes);
    return (struct exchange_block){block.view, block.offset + first,
                                   smaller(width, block.bytes - first)};
}

size_t irregular_chunk_bytes(const struct exchange *x, const struct exchange_side *side)
{
    size_t bytes = 0;
    for (int block = 0; block < side->blocks; block++)
        bytes += slice_of(x, side->list[block], 0).bytes;
    return bytes;
}

size_t irregular_note_bytes(const struct exchange *x)
{
    return 4 * sizeof(int) * x->size;
}

char *irregular_host_base(const struct exchange_side *side)
{
    char *low = NULL, *high = NULL;
    for (int index = 0; side->view && index < side->blocks; index++) {
        const struct exchange_block *block = &side->list[index];
        if (block->bytes == 0)
            continue;
        if (!block->view || view_on_device(block->view) || !block->view->contiguous)
            return NULL;
        char *at = block->view->contiguous + block->offset;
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
    const struct view *view = slice.view;
    if (!view_on_device(view) || !batch->stream || view->memory.context != batch->stream->context)
        return (batch->reads ? view_fetch : view_store)(view, slice.offset, slice.bytes,
                                                        (struct spot){packed.at, PLACE_PAGEABLE});
    struct placement placement, run = placement_of_run(packed.at);
    bool by_kernel = batch->by_kernel && !view->mixed;
    if (by_kernel)
        TRY(view_place(view, batch->stream, &placement, &by_kernel));
    if (!by_kernel)
        return (batch->reads ? view_read : view_write)(view, slice.offset, slice.bytes, packed,
                                                       batch->stream);
    return batch->reads
               ? moves_add_placed(&batch->moves, &run, 0, &placement, slice.offset, slice.bytes)
               : moves_add_placed(&batch->moves, &placement, slice.offset, &run, 0, slice.bytes);
}

int irregular_copy(const struct exchange *x, const struct exchange_side *side,
                   const struct chunk *chunk, struct spot packed, struct stream *stream)
{
    struct batch batch = {stream, .reads = side == &x->send};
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
        packed = spot_plus(packed, slice.bytes);
    }
    return batch.by_kernel ? moves_end(&batch.moves) : 0;
}

/* A buffer argument of the host's call. `first` is where the first block's slice is. */
struct varied_argument {
    char *at, *first;
    int *counts, *displs;
};

static struct varied_argument
describe_side(const struct exchange *x, const struct exchange_side *side, const struct chunk *chunk)
{
    bool sends = side == &x->send;
    char *at = side->direct ? side->direct : (sends ? chunk->out : chunk->in).spot.at;
    int *counts = (int *)chunk->notes.spot.at + (sends ? 0 : 2 * (size_t)x->size);
    int *displs = counts + x->size;
    size_t packed = 0;
    for (int block = 0; block < x->size; block++) {
        struct exchange_block slice = {0};
        if (block < side->blocks)
            slice = slice_of(x, side->list[block], chunk->index);
        counts[block] = (int)(slice.bytes / x->element_bytes);
        displs[block] = !slice.bytes   ? 0
                        : side->direct ? (int)(slice.view->contiguous + slice.offset - at)
                                       : (int)packed;
        packed += slice.bytes;
    }
    char *first = at ? at + displs[0] : NULL;
    /* MPICH 4.0 ignores the displacement of a lone rank's Allgatherv. */
    displs[0] = x->size > 1 ? displs[0] : 0;
    return (struct varied_argument){x->size > 1 ? at : first, first, counts, displs};
}

int irregular_call_host(const struct exchange *x, struct chunk *chunk)
{
    struct varied_argument out = describe_side(x, &x->send, chunk);
    struct varied_argument in = describe_side(x, &x->recv, chunk);
    MPI_Request *request = &chunk->request;
    switch (x->pattern) {
    case PATTERN_GATHER:
        return EXCHANGE_CALL(Gatherv, Igatherv, out.first, *out.counts, MPI_BYTE, in.at, in.counts,
                             in.displs, MPI_BYTE, x->root);
    case PATTERN_SCATTER:
        return EXCHANGE_CALL(Scatterv, Iscatterv, out.at, out.counts, out.displs, MPI_BYTE,
                             in.first, *in.counts, MPI_BYTE, x->root);
    case PATTERN_ALLGATHER:
        return EXCHANGE_CALL(Allgatherv, Iallgatherv, out.first, *out.counts, MPI_BYTE, in.at,
                             in.counts, in.displs, MPI_BYTE);
    case PATTERN_ALLTOALL:
        return EXCHANGE_CALL(Alltoallv, Ialltoallv, out.at, out.counts, out.displs, MPI_BYTE, in.at,
                             in.counts, in.displs, MPI_BYTE);
    case PATTERN_NEIGHBOR_ALLGATHER:
        return EXCHANGE_CALL(Neighbor_allgatherv, Ineighbor_allgatherv, out.first, *out.counts,
                             MPI_BYTE, in.at, in.counts, in.displs, MPI_BYTE);
    case PATTERN_NEIGHBOR_ALLTOALL:
        return EXCHANGE_CALL(Neighbor_alltoallv, Ineighbor_alltoallv, out.at, out.counts,
                             out.displs, MPI_BYTE, in.at, in.counts, in.displs, MPI_BYTE);
    default:
        return EXCHANGE_CALL(Reduce_scatter, Ireduce_scatter, out.at, in.first, out.counts,
                             x->element, reduce_op_for_host(x->op, x->element));
    }
}
