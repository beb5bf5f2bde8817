/* One access on the direct route: checking it, and finding its target. */
#include "core/job.h"
#include "core/report.h"
#include "rma/direct_state.h"
#include "rma/elements.h"
#include "rma/operands.h"

/* Ranks whose copies lie this close in time are taken to be using the GPU by turns. */
static const double CONTEST_SECONDS = 0.01;

static int open_target_as(struct direct *direct, const struct rma_target *target,
                          struct datatype *type, struct view *view)
{
    const struct direct_rank *peer = &direct->peers[target->rank];
    MPI_Aint offset;
    struct byte_range range;
    if (__builtin_mul_overflow(target->displacement, peer->disp_unit, &offset) ||
        !elements_fit(type, target->count, offset, peer->bytes, &range))
        return fail(MPI_ERR_RMA_RANGE,
                    "target_disp: %lld items at displacement %lld reach outside the %zu bytes that "
                    "rank %d exposes; check the displacement, its unit and the count",
                    (long long)target->count, (long long)target->displacement, peer->bytes,
                    target->rank);
    if (direct->left)
        return fail(MPI_ERR_WIN, "win: the window has been freed");
    TRY(view_open_as(view, "target_disp", peer->base + offset, target->count, type));
    if (!view_on_device(view))
        return fail(MPI_ERR_WIN, "win: its memory was freed or the device was reset; free a window "
                                 "before doing either");
    /* A mapping of another GPU's memory is used from this rank's own. */
    view->memory.context = direct->lane.stream->context;
    return 0;
}

/* Leaves the view closed if the access has no data. */
static int open_target(struct direct *direct, const struct rma_target *target, struct view *view)
{
    struct datatype *type;
    TRY(datatype_get(target->type, &type));
    bool has_data = type && type->size > 0 && target->count > 0;
    int error = has_data ? open_target_as(direct, target, type, view) : 0;
    datatype_release(type);
    return error;
}

static int check_sizes(const struct rma_access *access, const struct view views[RMA_ROLES],
                       const struct view *target)
{
    if (views[RMA_SOURCE].bytes > target->bytes)
        return fail(MPI_ERR_TRUNCATE,
                    "target_count: it describes %zu bytes, but origin_addr holds %zu; make the "
                    "counts and types match",
                    target->bytes, views[RMA_SOURCE].bytes);
    if (operand_is_used(access, RMA_RESULT) && views[RMA_RESULT].bytes < target->bytes)
        return fail(MPI_ERR_TRUNCATE,
                    "%s: it has room for %zu bytes, but target_count describes %zu; make the "
                    "counts and types match",
                    access->buffers[RMA_RESULT].name, views[RMA_RESULT].bytes, target->bytes);
    return 0;
}

/* The holder waits only for its own GPU work, so there is nothing to advance meanwhile. */
static int update_alone(struct direct *direct, int rank, const struct update *update)
{
    TRY(lane_finish(&direct->lane));
    atomic_bool *updating = &direct->seats[rank].updating;
    for (unsigned turns = 0; atomic_load(updating) || atomic_exchange(updating, true);)
        job_relax(&turns);
    int error = update_apply(&direct->lane, update);
    error = error_first(error, lane_finish(&direct->lane));
    atomic_store(updating, false);
    return error;
}

static void note_copy(struct direct *direct)
{
    double now = job_clock();
    direct->seats[direct->rank].copied_at = now;
    direct->lane.contested = false;
    for (int rank = 0; rank < direct->size; rank++) {
        if (rank != direct->rank && now - direct->seats[rank].copied_at < CONTEST_SECONDS)
            direct->lane.contested = true;
    }
}

static int perform(struct direct *direct, const struct rma_access *access,
                   const struct view views[RMA_ROLES], const struct view *target)
{
    struct lane *lane = &direct->lane;
    if (lane->gpu_is_shared && target->bytes > LANE_SMALL_COPY)
        note_copy(direct);
    if (access->verb == RMA_PUT || access->verb == RMA_GET) {
        int error = access->verb == RMA_PUT ? lane_copy(lane, target, &views[RMA_SOURCE])
                                            : lane_copy(lane, &views[RMA_RESULT], target);
        return error || access->has_request ? error_first(error, lane_finish(lane)) : 0;
    }
    struct update update = {.op = access->verb == RMA_COMPARE_AND_SWAP ? MPI_REPLACE : access->op,
                            .target = target,
                            .source = &views[RMA_SOURCE],
                            .compare = &views[RMA_COMPARE],
                            .result = &views[RMA_RESULT]};
    TRY(update_check(&update, &direct->checked));
    return update_alone(direct, access->target.rank, &update);
}

/* A plain copy lets the GPU do the waiting, so the call returns at once. With threads it does not,
 * because the wait would then fall in a later call that holds the job lock. */
static int order_after_user_work(struct direct *direct, const struct rma_access *access,
                                 const struct view views[RMA_ROLES], const struct view *target)
{
    const struct view *own = &views[access->verb == RMA_GET ? RMA_RESULT : RMA_SOURCE];
    if ((access->verb == RMA_PUT || access->verb == RMA_GET) && !job.threaded && own->contiguous &&
        target->contiguous && lane_reaches(&direct->lane, own))
        return lane_follow_user_work(&direct->lane);
    TRY(operands_await_user_work(views));
    return access->target.rank == direct->rank ? view_await_user_work(target) : 0;
}

static int access_target(struct direct *direct, const struct origin *origin,
                         const struct rma_access *access, const struct view *target)
{
    struct view views[RMA_ROLES];
    bool stage[RMA_ROLES];
    int error = operands_open(origin, access, views, stage);
    if (!error)
        error = check_sizes(access, views, target);
    if (!error && target->bytes)
        error = order_after_user_work(direct, access, views, target);
    if (!error && target->bytes) {
        job_lock();
        error = perform(direct, access, views, target);
        job_unlock();
        report_transfer(origin, ROUTE_IPC, target->bytes);
    }
    operands_close(views);
    return error;
}

int direct_access(struct direct *direct, const struct origin *origin,
                  const struct rma_access *access)
{
    /* The same call to no rank has the host MPI check the arguments, and yields a request that is
     * complete, as the access will be. */
    struct rma_access rehearsal = *access;
    rehearsal.target.rank = MPI_PROC_NULL;
    TRY(operands_forward(&rehearsal));

    struct view target = {0};
    int error = direct_await_epoch(direct, access->target.rank);
    if (!error)
        error = open_target(direct, &access->target, &target);
    if (!error)
        error = access_target(direct, origin, access, &target);
    view_close(&target);
    if (error && access->has_request)
        host.Wait(access->request, MPI_STATUS_IGNORE);
    return error;
}
