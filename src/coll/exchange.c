#include "coll/exchange.h"

#include <string.h>

#include "coll/by_rail.h"
#include "coll/irregular.h"
#include "coll/slices.h"
#include "coll/tails.h"
#include "core/report.h"
#include "datatype/reduce_pair.h"
#include "datatype/reduce_sum.h"

/* One chunk coming down, one in the host MPI and one going up. */
#define WINDOW 3

/* Reducing within one buffer spares the host MPI a copy. MPICH 4.0 cannot do that for a Reduce to
 * any root but 0. */
static bool works_in_place(const struct exchange *x)
{
    return x->pattern == PATTERN_ALLREDUCE || x->pattern == PATTERN_SCAN || x->in_place;
}

static struct context *context_of(const struct exchange_side *side)
{
    return side->view && view_on_device(side->view) ? side->view->memory.context : NULL;
}

static struct stream *stream_of(const struct exchange_side *side, enum stream_role role)
{
    return context_of(side) ? &context_of(side)->streams[role] : NULL;
}

/* Where the host MPI finds a chunk of a side. */
static struct spot spot_of(const struct exchange *x, const struct exchange_side *side,
                           const struct chunk *chunk)
{
    bool is_in = side == &x->recv || works_in_place(x);
    const struct exchange_side *owner = is_in ? &x->recv : side;
    if (owner->direct)
        return (struct spot){owner->direct + chunk->offset, PLACE_PAGEABLE};
    struct spot spot = (is_in ? chunk->in : chunk->out).spot;
    if (context_of(owner) && context_of(owner) != context_of(side))
        spot.place = PLACE_PAGEABLE;
    return spot;
}

/* Only a side with a block for each rank has any left out. */
static int omitted_from(const struct exchange *x, const struct exchange_side *side)
{
    return side->blocks == x->size ? x->omitted_count : 0;
}

/* Copies each run of blocks between two omitted ones. */
static int copy_regular(const struct exchange *x, const struct exchange_side *side,
                        const struct chunk *chunk, struct spot packed, struct stream *stream)
{
    int gaps = omitted_from(x, side);
    for (int gap = 0, first = 0; gap <= gaps; gap++) {
        int end = gap < gaps ? x->omitted[gap] : side->blocks;
        struct slices slices = {first * x->block_bytes + chunk->offset, chunk->bytes,
                                x->block_bytes, end - first};
        if (end > first)
            TRY((side == &x->send ? slices_read : slices_write)(
                side->view, slices, spot_plus(packed, first * chunk->bytes), stream));
        first = end + 1;
    }
    return 0;
}

int exchange_copy_block(struct exchange_block block, bool reads, struct spot packed,
                        struct stream *stream)
{
    if (exchange_can_queue(block, stream))
        return (reads ? view_read : view_write)(block.view, block.offset, block.bytes, packed,
                                                stream);
    return (reads ? view_fetch : view_store)(block.view, block.offset, block.bytes,
                                             (struct spot){packed.at, PLACE_PAGEABLE});
}

int exchange_end_copies(struct chunk *chunk, struct stream *stream, int error)
{
    if (!error && stream)
        error = stream_mark(stream, &chunk->mark);
    return error && stream ? error_first(error, stream_wait(stream)) : error;
}

static int copy_side(const struct exchange *x, const struct exchange_side *side,
                     struct chunk *chunk, enum stream_role role)
{
    struct stream *stream = stream_of(side, role);
    int error = (x->is_irregular ? irregular_copy : copy_regular)(x, side, chunk,
                                                                  spot_of(x, side, chunk), stream);
    return exchange_end_copies(chunk, stream, error);
}

static bool input_is_in_place(const struct exchange *x)
{
    return x->send.direct || (works_in_place(x) && x->recv.direct && x->overlaps);
}

static int download(void *user, struct chunk *chunk)
{
    struct exchange *x = user;
    if (x->send.blocks == 0 || input_is_in_place(x))
        return 0;
    int error = x->send.view && !x->lost_input ? copy_side(x, &x->send, chunk, STREAM_DOWN) : 0;
    error_keep(x->origin, &x->error, error);
    x->lost_input = x->lost_input || error || !x->send.view;
    if (x->lost_input)
        memset(spot_of(x, &x->send, chunk).at, 0xff,
               x->is_irregular ? irregular_chunk_bytes(x, &x->send)
                               : x->send.blocks * chunk->bytes);
    return 0;
}

static int upload(void *user, struct chunk *chunk)
{
    struct exchange *x = user;
    if (x->tails && !tails_unguard(x->tails))
        return CHUNK_NOT_YET;
    if (x->recv.blocks && x->recv.view && !x->recv.direct && !x->error && !x->chunks.error)
        error_keep(x->origin, &x->error, copy_side(x, &x->recv, chunk, STREAM_UP));
    return 0;
}

static void free_spaced_type(struct exchange_side *side)
{
    if (side->spaced_count)
        datatype_free(&side->spaced);
    side->spaced_count = 0;
}

static int make_spaced_type(struct exchange_side *side, size_t block_bytes,
                            const struct chunk_argument *argument)
{
    MPI_Datatype slice;
    free_spaced_type(side);
    TRY(host.Type_contiguous(argument->count, argument->type, &slice));
    int error = host.Type_create_resized(slice, 0, (MPI_Aint)block_bytes, &side->spaced);
    host.Type_free(&slice);
    TRY(error);
    side->spaced_count = argument->count;
    if ((error = host.Type_commit(&side->spaced)))
        free_spaced_type(side);
    return error;
}

/* Chunks share one type, since all of them may be in flight at once. */
int exchange_space_out(struct exchange_side *side, size_t block_bytes,
                       struct chunk_argument *argument)
{
    if (!side->direct || side->blocks == 1)
        return 0;
    if (side->spaced_count != argument->count)
        TRY(make_spaced_type(side, block_bytes, argument));
    *argument = (struct chunk_argument){argument->at, 1, side->spaced};
    return 0;
}

static int describe_chunk(const struct exchange *x, struct exchange_side *side,
                          const struct chunk *chunk, struct chunk_argument *argument)
{
    *argument = (struct chunk_argument){spot_of(x, side, chunk).at,
                                        (int)(chunk->bytes / x->element_bytes), x->element};
    return exchange_space_out(side, x->block_bytes, argument);
}

static int call_regular(const struct exchange *x, struct chunk_argument out,
                        struct chunk_argument in, MPI_Request *request)
{
    MPI_Op op = reduce_op_for_host(x->op, x->element);
    void *result = x->recv.blocks ? in.at : MPI_IN_PLACE;
    const void *input = x->send.blocks ? out.at : MPI_IN_PLACE;
    switch (x->pattern) {
    case PATTERN_BCAST:
        return EXCHANGE_CALL(Bcast, Ibcast, x->send.blocks ? out.at : in.at, in.count, in.type,
                             x->root);
    case PATTERN_GATHER:
        return EXCHANGE_CALL(Gather, Igather, input, out.count, out.type, in.at, in.count, in.type,
                             x->root);
    case PATTERN_SCATTER:
        return EXCHANGE_CALL(Scatter, Iscatter, out.at, out.count, out.type, result, in.count,
                             in.type, x->root);
    case PATTERN_ALLGATHER:
        return EXCHANGE_CALL(Allgather, Iallgather, out.at, out.count, out.type, in.at, in.count,
                             in.type);
    case PATTERN_ALLTOALL:
        return EXCHANGE_CALL(Alltoall, Ialltoall, out.at, out.count, out.type, in.at, in.count,
                             in.type);
    case PATTERN_REDUCE:
        return EXCHANGE_CALL(Reduce, Ireduce, out.at, in.at, in.count, in.type, op, x->root);
    case PATTERN_ALLREDUCE:
        return EXCHANGE_CALL(Allreduce, Iallreduce, MPI_IN_PLACE, in.at, in.count, in.type, op);
    case PATTERN_SCAN:
        return EXCHANGE_CALL(Scan, Iscan, MPI_IN_PLACE, in.at, in.count, in.type, op);
    case PATTERN_EXSCAN:
        return EXCHANGE_CALL(Exscan, Iexscan, out.at, in.at, in.count, in.type, op);
    default:
        return EXCHANGE_CALL(Reduce_scatter_block, Ireduce_scatter_block, out.at, in.at, in.count,
                             in.type, op);
    }
}

static int call_omitting(const struct exchange *x, const struct chunk *chunk)
{
    int *counts = x->counts, *displs = counts + x->size, *sources = displs + x->size;
    int bytes = (int)chunk->bytes;
    for (int rank = 0; rank < x->size; rank++) {
        counts[rank] = bytes;
        displs[rank] = rank * bytes;
        sources[rank] = x->pattern == PATTERN_ALLGATHER ? 0 : displs[rank];
    }
    for (int index = 0; index < x->omitted_count; index++)
        counts[x->omitted[index]] = 0;
    void *out = chunk->out.spot.at, *in = chunk->in.spot.at;
    if (x->pattern == PATTERN_GATHER)
        return host.Gatherv(out, x->send.blocks * bytes, MPI_BYTE, in, counts, displs, MPI_BYTE,
                            x->root, x->comm);
    if (x->pattern == PATTERN_SCATTER)
        return host.Scatterv(out, counts, displs, MPI_BYTE, in, x->recv.blocks * bytes, MPI_BYTE,
                             x->root, x->comm);
    return host.Alltoallv(out, counts, sources, MPI_BYTE, in, counts, displs, MPI_BYTE, x->comm);
}

static int call_with_types(struct exchange *x, struct chunk *chunk)
{
    struct chunk_argument out, in;
    TRY(describe_chunk(x, &x->send, chunk, &out));
    TRY(describe_chunk(x, &x->recv, chunk, &in));
    return call_regular(x, out, in, &chunk->request);
}

static int call_host(void *user, struct chunk *chunk)
{
    struct exchange *x = user;
    int result;
    if (x->is_held)
        return CHUNK_NOT_YET;
    x->lost_input = x->lost_input || x->chunks.error;
    if (x->is_irregular)
        result = irregular_call_host(x, chunk);
    else if (x->counts)
        result = call_omitting(x, chunk);
    else if (x->hierarchy)
        result =
            by_rail_allreduce(x, spot_of(x, &x->recv, chunk).at, chunk->out.spot.at, chunk->bytes);
    else
        result = call_with_types(x, chunk);
    if (result)
        chunk->request = MPI_REQUEST_NULL;
    return chunks_host_error(result);
}

static char *plain_host_memory(const struct exchange *x, const struct exchange_side *side)
{
    if (x->is_irregular)
        return irregular_host_base(x, side);
    return side->blocks && side->view && !view_on_device(side->view) ? side->view->contiguous
                                                                     : NULL;
}

/* A reduction takes no derived type, so its input of several blocks must be packed. */
static void find_direct_sides(struct exchange *x)
{
    bool must_pack = x->overlaps || works_in_place(x) || x->pattern == PATTERN_REDUCE_SCATTER;
    x->recv.direct = plain_host_memory(x, &x->recv);
    x->send.direct = must_pack ? NULL : plain_host_memory(x, &x->send);
    if (x->send.direct && x->tails && !tails_can_send_as_is(x->tails, &x->send))
        x->send.direct = NULL;
}

/* Returns the step. */
static size_t cut_chunks(struct exchange *x)
{
    bool is_wide = x->pattern == PATTERN_REDUCE_SCATTER ||
                   (x->pattern != PATTERN_BCAST && x->pattern < PATTERN_REDUCE && !x->is_irregular);
    size_t width = x->tails
                       ? x->block_bytes
                       : slices_width(x->block_bytes, is_wide ? x->size : 1, settings.chunk_size);
    x->grain = SLICE_GRAIN % x->element_bytes ? REDUCE_PAIR_GRAIN : SLICE_GRAIN;
    if (!x->tails && width < x->block_bytes)
        width -= width % x->grain;
    x->rounds = width ? (x->block_bytes + width - 1) / width : 1;
    x->narrowest = is_wide ? width : slices_narrowest(settings.chunk_size);
    return width;
}

/* Hosts want a receive buffer on the first rank of an Exscan too. */
static size_t bounce_bytes(const struct exchange *x, const struct exchange_side *side, size_t width)
{
    if (x->is_irregular)
        return irregular_chunk_bytes(x, side);
    return x->pattern == PATTERN_EXSCAN ? width : side->blocks * width;
}

void exchange_open(struct exchange *x)
{
    static const struct chunk_stage stages[] = {
        [EXCHANGE_DOWNLOAD] = {download, .despite_error = true},
        [EXCHANGE_HOST_CALL] = {call_host, .calls_host = true, .despite_error = true},
        [EXCHANGE_UPLOAD] = {upload, .despite_error = true},
        {0}};
    size_t width = cut_chunks(x);
    struct chunk_plan plan = {stages, x, .end = x->block_bytes, .step = width, .origin = x->origin};
    find_direct_sides(x);
    plan.note_bytes = x->is_irregular ? irregular_note_bytes(x) : 0;
    if (!x->send.direct && !works_in_place(x))
        plan.out =
            (struct chunk_buffer){bounce_bytes(x, &x->send, width), context_of(&x->send), false};
    if (x->hierarchy)
        plan.out.bytes = width;
    if (!x->recv.direct)
        plan.in =
            (struct chunk_buffer){bounce_bytes(x, &x->recv, width), context_of(&x->recv), false};
    if (!plan.in.context && works_in_place(x))
        plan.in.context = context_of(&x->send);
    plan.window = plan.out.bytes || plan.in.bytes ? WINDOW : CHUNKS_UNLIMITED;
    plan.streams[0] = stream_of(&x->send, STREAM_DOWN);
    plan.streams[1] = stream_of(&x->recv, STREAM_UP);
    x->error = 0;
    x->lost_input = false;
    chunks_open(&x->chunks, &plan);
    if (x->tails)
        tails_open(x->tails, x);
}

int exchange_reserve(struct exchange *x)
{
    return x->chunks.plan.window == WINDOW ? chunks_reserve(&x->chunks) : 0;
}

void exchange_download_ahead(struct exchange *x)
{
    x->is_held = true;
    chunks_advance(&x->chunks);
    x->is_held = false;
}

int exchange_close(struct exchange *x)
{
    free_spaced_type(&x->send);
    free_spaced_type(&x->recv);
    int error = error_first(x->error, chunks_close(&x->chunks));
    return x->tails ? error_first(error, tails_close(x->tails)) : error;
}

size_t exchange_device_bytes(const struct exchange *x, const struct exchange_side *side)
{
    size_t bytes = 0;
    if (!x->is_irregular)
        return context_of(side) ? (side->blocks - omitted_from(x, side)) * x->block_bytes : 0;
    for (int index = 0; index < side->blocks; index++)
        if (side->list[index].view && view_on_device(side->list[index].view))
            bytes += side->list[index].bytes;
    return bytes;
}

void exchange_report(const struct exchange *x)
{
    const size_t moved[] = {exchange_device_bytes(x, &x->send), exchange_device_bytes(x, &x->recv)};
    for (int index = 0; index < 2; index++)
        if (moved[index])
            report_transfer(x->origin, ROUTE_MESSAGES, moved[index]);
}
