#include "coll/over_nccl.h"

#include <stdlib.h>

#include "device/nccl.h"
#include "pipeline/progress.h"

/* How long a rank waits for its own work before it asks whether another's has failed. */
#define WATCH_SECONDS 0.05

#define NO_OBSTACLE DETOUR_STAGED_WHOLE

struct nccl_attachment {
    struct attachment attachment;
    struct nccl_comm comm;
    enum detour obstacle; /* one that lasts; the same on every rank */
};

static void release(struct attachment *attachment)
{
    nccl_close(&((struct nccl_attachment *)attachment)->comm);
    free(attachment);
}

static struct nccl_attachment *attach(struct communicator *comm)
{
    struct nccl_attachment *nccl = (struct nccl_attachment *)comm->attachments[ATTACHMENT_NCCL];
    if (!nccl && (nccl = calloc(1, sizeof *nccl))) {
        nccl->attachment.release = release;
        comm->attachments[ATTACHMENT_NCCL] = &nccl->attachment;
    }
    return nccl;
}

static bool find_arithmetic(const struct collective *c, struct nccl_call *call)
{
    static const enum reduce_operation operations[] = {[NCCL_SUM] = REDUCE_SUM,
                                                       [NCCL_PROD] = REDUCE_PROD,
                                                       [NCCL_MAX] = REDUCE_MAX,
                                                       [NCCL_MIN] = REDUCE_MIN};
    static const enum reduce_element elements[] = {
        [NCCL_INT8] = ELEMENT_I8,      [NCCL_UINT8] = ELEMENT_U8,    [NCCL_INT32] = ELEMENT_I32,
        [NCCL_UINT32] = ELEMENT_U32,   [NCCL_INT64] = ELEMENT_I64,   [NCCL_UINT64] = ELEMENT_U64,
        [NCCL_FLOAT16] = ELEMENT_F16,  [NCCL_FLOAT32] = ELEMENT_F32, [NCCL_FLOAT64] = ELEMENT_F64,
        [NCCL_BFLOAT16] = ELEMENT_BF16};
    struct reduction reduction;
    call->type = NCCL_UINT8;
    if (!collective_reduces(c))
        return true;
    if (!reduction_find(c->op, c->send.blocks.type, &reduction))
        return false;
    for (call->op = 0; call->op <= NCCL_MIN; call->op++)
        for (call->type = 0; call->type <= NCCL_BFLOAT16; call->type++)
            if (operations[call->op] == reduction.operation &&
                elements[call->type] == reduction.element)
                return true;
    return false;
}

bool over_nccl_can_express(const struct collective *c)
{
    struct nccl_call call;
    return c->function->form == CALL_BLOCKING && c->comm->size > 1 && !collective_scans(c) &&
           settings.staging[c->function->family] == POLICY_AUTO && collective_is_regular(c) &&
           collective_common_bytes(c) >= LARGE_TRANSFER && collective_is_divisible(c) &&
           find_arithmetic(c, &call) && communicator_is_in_world(c->comm);
}

/* NCCL's kernels need each element aligned. */
static bool can_take_view(const struct execution *e, const struct view *view)
{
    return view->bytes == 0 ||
           (view->contiguous && view->memory.context == e->context &&
            (uintptr_t)view->contiguous % e->chunked.exchange.element_bytes == 0);
}

static enum detour own_obstacle(const struct execution *e, const struct nccl_attachment *nccl)
{
    const struct collective *c = &e->c;
    if (c->on_host)
        return DETOUR_HOST_PEER;
    if (!nccl || !e->chunked.is_open || e->plan.error)
        return DETOUR_NO_RESOURCES;
    if (!can_take_view(e, &e->chunked.views[SENDING]) ||
        !can_take_view(e, &e->chunked.views[RECEIVING]) || !nccl_can_use(e->context) ||
        (nccl->comm.handle && nccl->comm.context != e->context) ||
        (c->in_place && (c->pattern == PATTERN_ALLTOALL || c->pattern == PATTERN_REDUCE_SCATTER)))
        return DETOUR_NCCL_BUFFERS;
    return nccl_load() ? NO_OBSTACLE : DETOUR_NCCL_MISSING;
}

/* Each value becomes the largest of any rank. Other traffic goes on meanwhile. */
static int pool(const struct execution *e, int64_t *values, int count)
{
    MPI_Request request;
    TRY(host.Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, e->c.comm->handle,
                        &request));
    return progress_wait(&request, MPI_STATUS_IGNORE);
}

static enum detour agree(struct execution *e, enum detour own)
{
    int64_t bytes = (int64_t)e->chunked.exchange.block_bytes, most[] = {own, bytes, -bytes};
    int error = pool(e, most, 3);
    plan_note(&e->plan, error);
    if (most[0] == NO_OBSTACLE && (error || most[1] != -most[2]))
        return DETOUR_NCCL_BUFFERS;
    return (enum detour)most[0];
}

/* Work that one rank has given NCCL. The states are from best to worst. */
struct nccl_work {
    const struct nccl_comm *comm;
    struct stream *stream; /* NULL for the set-up */
    struct mark mark;
    enum {
        WORK_DONE,
        WORK_ON_STREAM,
        WORK_BEGUN,
        WORK_FAILED
    } state;
    int error;
};

static int advance(struct nccl_work *work)
{
    bool ended;
    TRY(nccl_poll(work->comm, &ended));
    if (work->state == WORK_BEGUN && ended) {
        work->state = WORK_ON_STREAM;
        TRY(work->stream ? stream_mark(work->stream, &work->mark) : 0);
    }
    TRY(mark_poll(&work->mark));
    if (work->state == WORK_ON_STREAM && mark_passed(&work->mark))
        work->state = WORK_DONE;
    return 0;
}

/* Returns whether every rank has finished, as soon as they have or one has failed. */
static bool watch(struct execution *e, struct nccl_work *work)
{
    int64_t worst = WORK_BEGUN;
    while (worst != WORK_DONE && worst != WORK_FAILED) {
        double until = job_clock() + WATCH_SECONDS;
        for (unsigned turns = 0; !work->error && work->state != WORK_DONE && job_clock() < until;
             progress_turn(&turns)) {
            work->error = advance(work);
            if (!work->error)
                progress_host();
        }
        /* Polling may word another error, so this one is printed first. */
        if (work->error && work->state != WORK_FAILED) {
            error_print(&e->call.origin, work->error);
            work->state = WORK_FAILED;
        }
        worst = work->state;
        int error = pool(e, &worst, 1);
        plan_note(&e->plan, error);
        worst = error ? WORK_FAILED : worst;
    }
    return worst == WORK_DONE;
}

static enum detour look_for_shared_gpu(struct execution *e)
{
    const struct communicator *comm = e->c.comm;
    uint64_t *digests = calloc(comm->size, sizeof *digests), own = nccl_gpu_digest(e->context);
    enum detour obstacle = agree(e, digests ? NO_OBSTACLE : DETOUR_NO_RESOURCES);
    if (digests && obstacle == NO_OBSTACLE) {
        plan_note(&e->plan, BLOCKING(host.Allgather(&own, 1, MPI_UINT64_T, digests, 1, MPI_UINT64_T,
                                                    comm->handle)));
        for (int rank = 0; rank < comm->rank; rank++)
            obstacle = digests[rank] == own ? DETOUR_NCCL_SHARED_GPU : obstacle;
    }
    free(digests);
    return obstacle;
}

/* A failure here is printed, but is no error of the call's. */
static enum detour set_up(struct execution *e, struct nccl_comm *nccl)
{
    const struct communicator *comm = e->c.comm;
    struct nccl_id id = {{0}};
    enum detour obstacle = agree(e, look_for_shared_gpu(e));
    if (obstacle != NO_OBSTACLE)
        return obstacle;
    int error = comm->rank == 0 ? nccl_make_id(e->context, &id) : 0;
    error_print(&e->call.origin, error);
    plan_note(&e->plan, BLOCKING(host.Bcast(&id, sizeof id, MPI_BYTE, 0, comm->handle)));
    if (agree(e, error ? DETOUR_NCCL_FAILED : NO_OBSTACLE) != NO_OBSTACLE)
        return DETOUR_NCCL_FAILED;
    struct nccl_work work = {nccl, .state = WORK_BEGUN};
    work.error = nccl_open(nccl, e->context, &id, comm->rank, comm->size);
    if (watch(e, &work))
        return NO_OBSTACLE;
    nccl_close(nccl);
    return DETOUR_NCCL_FAILED;
}

static struct nccl_call describe(const struct execution *e)
{
    static const enum nccl_function functions[] = {
        [PATTERN_BCAST] = NCCL_BROADCAST,     [PATTERN_GATHER] = NCCL_GATHER,
        [PATTERN_SCATTER] = NCCL_SCATTER,     [PATTERN_ALLGATHER] = NCCL_ALLGATHER,
        [PATTERN_ALLTOALL] = NCCL_ALLTOALL,   [PATTERN_REDUCE] = NCCL_REDUCE,
        [PATTERN_ALLREDUCE] = NCCL_ALLREDUCE, [PATTERN_REDUCE_SCATTER] = NCCL_REDUCE_SCATTER};
    const struct exchange *x = &e->chunked.exchange;
    struct nccl_call call = {.function = functions[x->pattern],
                             .send = e->chunked.views[SENDING].contiguous,
                             .recv = e->chunked.views[RECEIVING].contiguous,
                             .count = x->block_bytes / x->element_bytes,
                             .rank = e->c.comm->rank,
                             .root = x->root};
    find_arithmetic(&e->c, &call);
    return call;
}

/* After a failure the communicator's later calls take the other algorithms. */
static void run(struct execution *e, struct nccl_attachment *nccl)
{
    const struct nccl_call call = describe(e);
    struct nccl_work work = {&nccl->comm, &e->context->streams[STREAM_LOCAL], .state = WORK_BEGUN};
    work.error = nccl_queue(&nccl->comm, &call, work.stream);
    if (watch(e, &work)) {
        for (enum half half = 0; half < HALVES; half++)
            if (e->chunked.views[half].bytes)
                report_transfer(&e->call.origin, ROUTE_NCCL, e->chunked.views[half].bytes);
        return;
    }
    nccl_close(&nccl->comm);
    nccl->obstacle = DETOUR_NCCL_FAILED;
    mark_drop(&work.mark);
    stream_wait(work.stream);
    e->plan.error = error_first(e->plan.error, work.error);
    plan_note(&e->plan, execution_peer_failed());
}

static enum detour find_obstacle(struct execution *e, struct nccl_attachment *nccl)
{
    if (nccl && nccl->obstacle != NO_OBSTACLE)
        return nccl->obstacle;
    if (e->c.is_valid && e->c.on_device) {
        chunked_open(e);
        plan_note(&e->plan, progress_await(&e->user_work));
    }
    enum detour obstacle = agree(e, own_obstacle(e, nccl));
    if (!nccl || nccl->comm.handle || obstacle != NO_OBSTACLE)
        return obstacle;
    return nccl->obstacle = set_up(e, &nccl->comm);
}

bool over_nccl_serve(struct execution *e)
{
    struct nccl_attachment *nccl = attach(e->c.comm);
    enum detour obstacle = find_obstacle(e, nccl);
    if (obstacle == NO_OBSTACLE)
        run(e, nccl);
    else if (e->c.on_device)
        report_detour(&e->call.origin, obstacle, collective_common_bytes(&e->c));
    chunked_close(e);
    return obstacle == NO_OBSTACLE;
}
