#include "coll/chunked.h"

#include "coll/copies.h"
#include "coll/share.h"
#include "core/report.h"
#include "datatype/reduce_sum.h"
#include "staging/pool.h"
#include "staging/progress.h"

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
    char *members[TEAM_MAX_SIZE]; /* for a leader: its ranks' buffers, in place of the leg's */
    int member_count;
};

struct pipeline {
    const struct transfer *transfer;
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
    size_t offset = chunk * pipeline->stride, left = pipeline->block_bytes - offset;
    return (struct range){offset, left < pipeline->stride ? left : pipeline->stride};
}

static int copy_for_members(const struct pipeline *pipeline, const struct lane *lane,
                            struct range range, struct spot slot)
{
    const struct reduction *reduction = &pipeline->transfer->reduction;
    char *members[TEAM_MAX_SIZE];
    for (int i = 0; i < lane->member_count; i++)
        members[i] = lane->members[i] + range.offset;
    if (lane == &pipeline->in)
        return copies_fan_out(stream_of(lane), slot, members, lane->member_count, range.bytes);
    if (lane->member_count == 1)
        return stream_copy(stream_of(lane), slot, (struct spot){members[0], PLACE_DEVICE},
                           range.bytes);
    return reduction_launch(stream_of(lane), reduction,
                            &(struct reduce_operands){members, &slot.at, lane->member_count, 1}, 0,
                            range.bytes / reduction->size);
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
    TRY(lane->member_count ? copy_for_members(pipeline, lane, range, slot)
                           : copy_own(pipeline, lane, range, slot));
    return lane->context ? stream_mark(stream_of(lane), &lane->busy[chunk % SLOTS]) : 0;
}

static int exchange(const struct pipeline *pipeline, void *out, void *in, size_t bytes)
{
    const struct collective *c = pipeline->transfer->collective;
    MPI_Datatype type = collective_reduces(c) ? *c->send.blocks->type : MPI_BYTE;
    int count = (int)(bytes / pipeline->transfer->reduction.size), root = pipeline->root;
    MPI_Op op = collective_reduces(c) ? reduce_op_for_host(c->op, type) : MPI_OP_NULL;
    MPI_Comm comm = pipeline->comm;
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
    for (size_t chunk = 0; chunk < chunks && !error; chunk++) {
        if (!*fault)
            *fault = prepare_chunk(pipeline, chunk, chunks);
        error =
            exchange(pipeline, pipeline->out.slots[chunk % SLOTS].spot.at,
                     pipeline->in.slots[chunk % SLOTS].spot.at, chunk_range(pipeline, chunk).bytes);
        if (!*fault && !error)
            *fault = copy_chunk(pipeline, &pipeline->in, chunk);
    }
    int out = finish_lane(&pipeline->out), in = finish_lane(&pipeline->in);
    if (!*fault)
        *fault = out ? out : in;
    return error;
}

static bool take_slots(const struct pipeline *pipeline, struct lane *lane)
{
    size_t bytes = lane->blocks * pipeline->stride;
    for (int slot = 0; bytes > 0 && slot < SLOTS; slot++) {
        /* A leader's kernels use the slots, which must therefore be pinned. */
        if (lane->member_count > 1 ? !pool_take_pinned(lane->context, bytes, &lane->slots[slot])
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

/* Sets the sizes, which are the same on every rank. */
static void measure(struct pipeline *pipeline)
{
    const struct transfer *transfer = pipeline->transfer;
    const struct collective *c = transfer->collective;
    const struct leg *leg = transfer->send.view.bytes ? &transfer->send : &transfer->recv;
    pipeline->block_bytes = leg->view.bytes ? leg->side->blocks->count * leg->view.type->size : 0;
    size_t stride = settings.chunk_size / (collective_has_one_block(c) ? 1 : c->comm->size);
    stride = stride < STRIDE_LIMIT ? stride / STRIDE_GRAIN * STRIDE_GRAIN : STRIDE_LIMIT;
    pipeline->stride = stride ? stride : STRIDE_GRAIN;
}

/* `pipeline->root` is -1 on the ranks that do not know it. */
static enum verdict run(struct pipeline *pipeline, bool able, int *error)
{
    measure(pipeline);
    int mine[] = {!able || !take_memory(pipeline), pipeline->root}, any[] = {true, 0};
    int fault = 0, faulted = false;
    progress_block();
    *error = host.Allreduce(mine, any, 2, MPI_INT, MPI_MAX, pipeline->comm);
    if (!*error && !any[0]) {
        pipeline->root = any[1];
        *error = pump(pipeline, &fault);
        mine[0] = fault != 0;
        if (!*error)
            *error = host.Allreduce(mine, &faulted, 1, MPI_INT, MPI_MAX, pipeline->comm);
    }
    progress_unblock();
    give_slots(pipeline, &pipeline->in);
    if (!forwards(pipeline))
        give_slots(pipeline, &pipeline->out);

    if (!*error)
        *error = fault;
    if (*error || faulted)
        return VERDICT_FAILED;
    return any[0] ? VERDICT_UNABLE : VERDICT_READY;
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
    enum verdict verdict = run(&pipeline, transfer_await_user_work(transfer) == 0, error);
    if (verdict == VERDICT_READY) {
        report_lane(transfer, &pipeline.out);
        report_lane(transfer, &pipeline.in);
    }
    return verdict;
}

static void enlist(struct lane *lane, char *buffer)
{
    if (!buffer)
        return;
    lane->members[lane->member_count++] = buffer;
    lane->blocks = 1;
}

static enum verdict lead(const struct transfer *transfer, bool able, int *error)
{
    const struct collective *c = transfer->collective;
    struct shared shared = {.team = &c->comm->team, .context = transfer->context};
    struct pipeline pipeline = {.transfer = transfer,
                                .comm = c->comm->hierarchy.leaders,
                                .root = -1,
                                .out = {.context = transfer->context, .role = STREAM_DOWN},
                                .in = {.context = transfer->context, .role = STREAM_UP}};
    for (int rank = 0; able && rank < shared.team->size; rank++) {
        able = shared_map_send(&shared, rank) && shared_map_recv(&shared, rank);
        enlist(&pipeline.out, shared.send[rank].at);
        enlist(&pipeline.in, shared.recv[rank].at);
    }
    if (collective_reduces(c) && pipeline.out.member_count > 1)
        able = able && reduction_is_usable(transfer->context);
    /* Only the root sends in a Bcast, and only the root receives in a Reduce. */
    if ((c->pattern == PATTERN_BCAST ? pipeline.out.blocks : pipeline.in.blocks) > 0)
        host.Comm_rank(pipeline.comm, &pipeline.root);

    enum verdict verdict = run(&pipeline, able, error);
    shared_unmap(&shared);
    return verdict;
}

enum verdict chunked_run_by_node(struct transfer *transfer, int *error)
{
    struct team *team = &transfer->collective->comm->team;
    enum verdict verdict = team_meet(team, share_offer(transfer, &team->seats[team->rank].posting));
    if (team->rank == 0)
        verdict = lead(transfer, verdict == VERDICT_READY, error);
    verdict = team_meet(team, verdict);
    if (verdict == VERDICT_READY)
        *error = share_collect(transfer);
    return verdict;
}
