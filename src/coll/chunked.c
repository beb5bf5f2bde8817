#include "coll/chunked.h"

#include <limits.h>

#include "coll/manifest.h"
#include "core/report.h"
#include "core/sizes.h"
#include "datatype/moves.h"
#include "datatype/reduce_sum.h"
#include "pipeline/progress.h"
#include "staging/pool.h"

enum {
    SLOTS = 2,
    STRIDE_GRAIN = 1024,   /* a multiple of every element's size */
    STRIDE_LIMIT = 1 << 30 /* so that counts fit an int */
};

/* One direction of the pipeline. A slot holds the same slice of every block, one after another. */
struct lane {
    const struct leg *leg;
    int blocks; /* 0 if nothing passes this way here */
    struct context *context;
    enum stream_role role;
    struct block slots[SLOTS];
    struct mark busy[SLOTS];
    const struct cargo *cargo; /* for a leader: its ranks' blocks, in place of the leg's */
};

struct pipeline {
    const struct transfer *transfer;
    const struct manifest *manifest; /* for a leader */
    MPI_Comm comm;
    int root;
    size_t block_bytes, stride;
    struct lane out, in;
};

static struct stream *stream_of(const struct lane *lane)
{
    return lane->context ? &lane->context->streams[lane->role] : NULL;
}

static struct range chunk_range(const struct pipeline *pipeline, size_t chunk)
{
    size_t offset = chunk * pipeline->stride;
    return (struct range){offset, smaller(pipeline->block_bytes - offset, pipeline->stride)};
}

static int copy_for_members(const struct pipeline *pipeline, const struct lane *lane,
                            char *const *addresses, struct range range, struct spot slot)
{
    const struct reduction *reduction = &pipeline->transfer->reduction;
    int width = lane->cargo->width;
    char *members[TEAM_MAX_SIZE];
    for (int i = 0; i < width; i++)
        members[i] = addresses[i] + range.offset;
    if (lane == &pipeline->in)
        return moves_fan_out(stream_of(lane), slot, members, width, range.bytes);
    if (width == 1)
        return stream_copy(stream_of(lane), slot, (struct spot){members[0], PLACE_DEVICE},
                           range.bytes);
    return reduction_launch(stream_of(lane), reduction,
                            &(struct reduce_operands){members, &slot.at, width, 1, false}, 0,
                            range.bytes / reduction->size);
}

static int copy_cargo(const struct pipeline *pipeline, const struct lane *lane, struct range range,
                      struct spot slot)
{
    for (int i = 0; i < lane->blocks; i++, slot = spot_plus(slot, range.bytes)) {
        char *const *addresses = lane->cargo->addresses + (size_t)i * lane->cargo->width;
        if (addresses[0])
            TRY(copy_for_members(pipeline, lane, addresses, range, slot));
    }
    return 0;
}

static int copy_own(const struct pipeline *pipeline, const struct lane *lane, struct range range,
                    struct spot slot)
{
    const struct leg *leg = lane->leg;
    for (int i = 0; i < lane->blocks; i++, slot = spot_plus(slot, range.bytes)) {
        int block = leg->side->block == BLOCK_OF_PEER ? i : leg->side->block;
        struct range whole = leg_range(pipeline->transfer, leg, block);
        size_t offset = whole.offset + range.offset;
        if (whole.bytes > 0 && lane == &pipeline->in)
            TRY(view_write(&leg->view, offset, range.bytes, slot, stream_of(lane)));
        else if (whole.bytes > 0)
            TRY(view_read(&leg->view, offset, range.bytes, slot, stream_of(lane)));
    }
    return 0;
}

/* Queues the copies between a chunk's slot and the program's buffers. */
static int copy_chunk(const struct pipeline *pipeline, struct lane *lane, size_t chunk)
{
    if (lane->blocks == 0)
        return 0;
    struct range range = chunk_range(pipeline, chunk);
    struct spot slot = lane->slots[chunk % SLOTS].spot;
    TRY(lane->cargo ? copy_cargo(pipeline, lane, range, slot)
                    : copy_own(pipeline, lane, range, slot));
    return lane->context ? stream_mark(stream_of(lane), &lane->busy[chunk % SLOTS]) : 0;
}

/* Nodes may differ in size, so their leaders need the `v` forms. */
static int exchange_cargo(const struct pipeline *pipeline, void *out, void *in, int count,
                          MPI_Datatype type, MPI_Op op)
{
    const struct cargo *sent = pipeline->out.cargo, *received = pipeline->in.cargo;
    manifest_count(pipeline->manifest, count);
    switch (pipeline->transfer->collective->pattern) {
    case PATTERN_ALLGATHER:
        return host.Allgatherv(out, sent->blocks * count, type, in, received->counts,
                               received->displs, type, pipeline->comm);
    case PATTERN_REDUCE_SCATTER:
        return host.Reduce_scatter(out, in, sent->counts, type, op, pipeline->comm);
    default:
        return host.Alltoallv(out, sent->counts, sent->displs, type, in, received->counts,
                              received->displs, type, pipeline->comm);
    }
}

static int exchange(const struct pipeline *pipeline, void *out, void *in, size_t bytes)
{
    const struct collective *c = pipeline->transfer->collective;
    MPI_Datatype type = collective_reduces(c) ? *c->send.blocks->type : MPI_BYTE;
    int count = (int)(bytes / pipeline->transfer->reduction.size), root = pipeline->root;
    MPI_Op op = collective_reduces(c) ? reduce_op_for_host(c->op, type) : MPI_OP_NULL;
    MPI_Comm comm = pipeline->comm;
    if (pipeline->manifest && !collective_has_one_block(c))
        return exchange_cargo(pipeline, out, in, count, type, op);
    switch (c->pattern) {
    case PATTERN_BCAST:
        return host.Bcast(in ? in : out, count, type, root, comm);
    case PATTERN_GATHER:
        return host.Gather(out ? out : MPI_IN_PLACE, count, type, in, count, type, root, comm);
    case PATTERN_SCATTER:
        return host.Scatter(out, count, type, in ? in : MPI_IN_PLACE, count, type, root, comm);
    case PATTERN_ALLGATHER:
        return host.Allgather(out, count, type, in, count, type, comm);
    case PATTERN_ALLTOALL:
        return host.Alltoall(out, count, type, in, count, type, comm);
    case PATTERN_REDUCE:
        return host.Reduce(out, in, count, type, op, root, comm);
    case PATTERN_ALLREDUCE:
        return host.Allreduce(out, in, count, type, op, comm);
    default:
        return host.Reduce_scatter_block(out, in, count, type, op, comm);
    }
}

/* The leader of a Bcast root's node has both lanes. It hands out the very slot that it sent, so
 * that slot must be idle in both before it is filled again. */
static bool forwards(const struct pipeline *pipeline)
{
    return pipeline->transfer->collective->pattern == PATTERN_BCAST && pipeline->out.blocks > 0 &&
           pipeline->in.blocks > 0;
}

static int prepare_chunk(struct pipeline *pipeline, size_t chunk, size_t chunks)
{
    if (chunk == 0)
        TRY(copy_chunk(pipeline, &pipeline->out, 0));
    if (chunk + 1 < chunks) {
        if (forwards(pipeline))
            TRY(mark_wait(&pipeline->in.busy[(chunk + 1) % SLOTS]));
        TRY(copy_chunk(pipeline, &pipeline->out, chunk + 1));
    }
    TRY(mark_wait(&pipeline->out.busy[chunk % SLOTS]));
    return mark_wait(&pipeline->in.busy[chunk % SLOTS]);
}

static int finish_lane(struct lane *lane)
{
    for (int slot = 0; slot < SLOTS; slot++)
        mark_drop(&lane->busy[slot]);
    return lane->context && lane->blocks ? stream_wait(stream_of(lane)) : 0;
}

/* After a fault on the GPU the host calls go on, so that the other ranks finish and hear of it. */
static int pump(struct pipeline *pipeline, int *fault)
{
    size_t chunks = (pipeline->block_bytes + pipeline->stride - 1) / pipeline->stride;
    int error = 0;
    struct stream *local =
        pipeline->manifest ? &pipeline->transfer->context->streams[STREAM_LOCAL] : NULL;
    if (local)
        *fault = manifest_copy_local(pipeline->manifest, local);
    for (size_t chunk = 0; chunk < chunks && !error; chunk++) {
        if (!*fault)
            *fault = prepare_chunk(pipeline, chunk, chunks);
        error =
            exchange(pipeline, pipeline->out.slots[chunk % SLOTS].spot.at,
                     pipeline->in.slots[chunk % SLOTS].spot.at, chunk_range(pipeline, chunk).bytes);
        if (!*fault && !error)
            *fault = copy_chunk(pipeline, &pipeline->in, chunk);
    }
    *fault = error_first(*fault, finish_lane(&pipeline->out));
    *fault = error_first(*fault, finish_lane(&pipeline->in));
    if (local)
        *fault = error_first(*fault, stream_wait(local));
    return error;
}

static bool take_slots(const struct pipeline *pipeline, struct lane *lane)
{
    size_t bytes = lane->blocks * pipeline->stride;
    if (lane->cargo && bytes > INT_MAX) /* the `v` forms' displacements are ints */
        return false;
    bool for_kernels = lane->cargo && lane->cargo->width > 1;
    for (int slot = 0; bytes > 0 && slot < SLOTS; slot++) {
        /* A leader's kernels use the slots, which must therefore be pinned. */
        if (for_kernels ? !pool_take_pinned(lane->context, bytes, &lane->slots[slot])
                        : pool_take(lane->context, bytes, &lane->slots[slot]) != 0)
            return false;
    }
    return true;
}

static void give_slots(const struct pipeline *pipeline, struct lane *lane)
{
    for (int slot = 0; slot < SLOTS; slot++)
        if (lane->slots[slot].spot.at)
            pool_give(&lane->slots[slot], lane->blocks * pipeline->stride);
}

static bool take_memory(struct pipeline *pipeline)
{
    if (!forwards(pipeline))
        return take_slots(pipeline, &pipeline->out) && take_slots(pipeline, &pipeline->in);
    bool taken = take_slots(pipeline, &pipeline->in);
    for (int slot = 0; slot < SLOTS; slot++)
        pipeline->out.slots[slot] = pipeline->in.slots[slot];
    return taken;
}

static size_t block_bytes_of(const struct leg *leg)
{
    return leg->view.bytes ? leg->side->blocks->count * leg->view.type->size : 0;
}

/* Sets the sizes, which are the same on every rank. */
static void measure(struct pipeline *pipeline)
{
    const struct transfer *transfer = pipeline->transfer;
    const struct collective *c = transfer->collective;
    const struct leg *leg = transfer->send.view.bytes ? &transfer->send : &transfer->recv;
    pipeline->block_bytes = block_bytes_of(leg);
    size_t stride = settings.chunk_size / (collective_has_one_block(c) ? 1 : c->comm->size);
    stride = stride < STRIDE_LIMIT ? stride / STRIDE_GRAIN * STRIDE_GRAIN : STRIDE_LIMIT;
    pipeline->stride = stride ? stride : STRIDE_GRAIN;
}

static enum verdict run(struct pipeline *pipeline, bool able, int *error)
{
    int mine = !able || !take_memory(pipeline), unable = true;
    int fault = 0, faulted = false;
    progress_block();
    *error = host.Allreduce(&mine, &unable, 1, MPI_INT, MPI_MAX, pipeline->comm);
    if (!*error && !unable) {
        *error = pump(pipeline, &fault);
        mine = fault != 0;
        if (!*error)
            *error = host.Allreduce(&mine, &faulted, 1, MPI_INT, MPI_MAX, pipeline->comm);
    }
    progress_unblock();
    give_slots(pipeline, &pipeline->in);
    if (!forwards(pipeline))
        give_slots(pipeline, &pipeline->out);

    *error = error_first(*error, fault);
    if (*error || faulted)
        return VERDICT_FAILED;
    return unable ? VERDICT_UNABLE : VERDICT_READY;
}

static struct lane own_lane(const struct leg *leg, enum stream_role role)
{
    const struct side *side = leg->side;
    int blocks = side->block == BLOCK_OF_PEER ? side->length : 1;
    return (struct lane){.leg = leg,
                         .blocks = side->blocks ? blocks : 0,
                         .context = view_on_device(&leg->view) ? leg->view.memory.context : NULL,
                         .role = role};
}

static void report_lane(const struct transfer *transfer, const struct lane *lane)
{
    if (lane->context)
        report_transfer(&transfer->collective->call->origin, ROUTE_MESSAGES,
                        leg_bytes(transfer, lane->leg));
}

enum verdict chunked_run(struct transfer *transfer, int *error)
{
    struct pipeline pipeline = {.transfer = transfer,
                                .comm = transfer->collective->comm->handle,
                                .root = transfer->collective->root,
                                .out = own_lane(&transfer->send, STREAM_DOWN),
                                .in = own_lane(&transfer->recv, STREAM_UP)};
    measure(&pipeline);
    enum verdict verdict = run(&pipeline, transfer_await_user_work(transfer) == 0, error);
    if (verdict == VERDICT_READY) {
        report_lane(transfer, &pipeline.out);
        report_lane(transfer, &pipeline.in);
    }
    return verdict;
}

static enum verdict lead(const struct transfer *transfer, bool able, int *error)
{
    const struct collective *c = transfer->collective;
    struct shared shared = {.team = &c->comm->team, .context = transfer->context};
    struct manifest manifest = {.collective = c, .shared = &shared};
    struct pipeline pipeline = {
        .transfer = transfer,
        .manifest = &manifest,
        .comm = c->comm->hierarchy.leaders,
        .root = c->comm->hierarchy.node_of[c->root],
        .out = {.context = transfer->context, .role = STREAM_DOWN, .cargo = &manifest.out},
        .in = {.context = transfer->context, .role = STREAM_UP, .cargo = &manifest.in}};
    measure(&pipeline);
    manifest.block_bytes = pipeline.block_bytes;
    for (int rank = 0; able && rank < shared.team->size; rank++)
        able = shared_map_send(&shared, rank) && shared_map_recv(&shared, rank);
    able = able && manifest_fill(&manifest);
    pipeline.out.blocks = manifest.out.blocks;
    pipeline.in.blocks = manifest.in.blocks;
    if (collective_reduces(c) && manifest.out.width > 1)
        able = able && reduction_is_usable(transfer->context);

    enum verdict verdict = run(&pipeline, able, error);
    shared_unmap(&shared);
    return verdict;
}

enum verdict chunked_run_by_node(struct transfer *transfer, int *error)
{
    struct team *team = &transfer->collective->comm->team;
    /* The leader takes every block for one size, and must not run past a buffer that is shorter. */
    size_t sent = block_bytes_of(&transfer->send), received = block_bytes_of(&transfer->recv);
    bool alike = !sent || !received || sent == received;
    enum verdict verdict = team_meet(
        team, alike ? share_offer(transfer, &team->seats[team->rank].posting) : VERDICT_UNABLE);
    if (team->rank == 0)
        verdict = lead(transfer, verdict == VERDICT_READY, error);
    verdict = team_meet(team, verdict);
    if (verdict == VERDICT_READY)
        *error = share_collect(transfer);
    return verdict;
}
