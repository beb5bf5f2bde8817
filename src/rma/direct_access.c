/* One access on the direct route: checking it, finding its target, and starting it. */
#include "core/report.h"
#include "rma/direct_state.h"
#include "rma/operands.h"
#include "rma/proxy.h"

/* Ranks whose copies lie this close in time are taken to be using the GPU by turns. */
static const double CONTEST_SECONDS = 0.01;

/* How long an origin leaves a target's regions to the proxy before it asks CUDA again. */
static const double REFUSAL_SECONDS = 1.0;

static bool has_data(const struct rma_target *target, const struct datatype *type)
{
    return type && type->size > 0 && target->count > 0;
}

static int out_of_range(const struct rma_target *target, size_t bytes)
{
    return fail(MPI_ERR_RMA_RANGE,
                "target_disp: %lld items at displacement %lld reach outside the %zu bytes that "
                "rank %d exposes; check the displacement, its unit and the count",
                (long long)target->count, (long long)target->displacement, bytes, target->rank);
}

static int locate_in_window(const struct direct *direct, const struct rma_target *target,
                            struct datatype *type, char **address)
{
    const struct direct_memory *memory = &direct->targets[target->rank].memory;
    MPI_Aint offset;
    struct byte_range range;
    if (__builtin_mul_overflow(target->displacement, memory->disp_unit, &offset))
        return out_of_range(target, (size_t)memory->size);
    TRY(elements_locate(type, target->count, offset, &range));
    if (!byte_range_holds((struct byte_range){0, (size_t)memory->size}, range))
        return out_of_range(target, (size_t)memory->size);
    *address = memory->base + offset;
    return 0;
}

/* The context for a dynamic window's accesses, or NULL if this rank can have none. */
static struct context *context_for_regions(struct direct *direct, const struct gpu_id *gpu)
{
    rma_lock();
    struct context *context = direct->queue.stream ? direct->queue.stream->context : NULL;
    if (!context || !context_is_alive(context))
        context = context_of_thread();
    if (!context)
        context = context_create(gpu);
    if (context)
        direct_use_context(direct, context);
    rma_unlock();
    return context;
}

/* Where the region starts for this rank, or NULL if CUDA refuses that. A mapping covers the whole
 * allocation, and so the regions that adjoin this one. */
static char *map_region(struct direct *direct, int rank, const struct attached_region *region,
                        struct import **import)
{
    struct direct_target *target = &direct->targets[rank];
    if (target->refused_until != 0 && job_clock() < target->refused_until)
        return NULL;
    struct context *context = context_for_regions(direct, &region->name.gpu);
    char *base = context ? (char *)region->place.range.first : NULL;
    if (context && rank != direct->team.rank)
        base = import_open_regardless(context, &region->name, import);
    target->refused_until = base ? 0 : job_clock() + REFUSAL_SECONDS;
    return base;
}

static int open_target(struct direct *direct, const struct rma_target *target,
                       struct datatype *type, char *address, struct view *view)
{
    TRY(view_open_as(view, "target_disp", address, target->count, type));
    if (!view_on_device(view))
        return fail(MPI_ERR_WIN, "win: its memory was freed or the device was reset; free a window "
                                 "before doing either");
    /* A mapping of another GPU's memory is used from this rank's own. */
    if (target->rank != direct->team.rank || !direct->dynamic)
        view->memory.context = direct->queue.stream->context;
    return 0;
}

static int open_in_window(struct direct *direct, const struct rma_target *target,
                          struct datatype *type, struct direct_call *call)
{
    char *address = NULL;
    TRY(locate_in_window(direct, target, type, &address));
    return open_target(direct, target, type, address, &call->target);
}

static int open_in_region(struct direct *direct, const struct rma_target *target,
                          struct datatype *type, struct direct_call *call)
{
    struct byte_range range;
    TRY(elements_locate(type, target->count, target->displacement, &range));
    struct attached_region region = direct_lowest_region(direct, target->rank, range);
    if (!region.place.range.bytes || region.place.shadow)
        return fail(MPI_ERR_RMA_RANGE,
                    "target_disp: rank %d has just detached that memory; finish the access first",
                    target->rank);
    char *base = map_region(direct, target->rank, &region, &call->import);
    if (base) {
        uintptr_t offset = (uintptr_t)(target->displacement - region.place.range.first);
        return open_target(direct, target, type, (char *)((uintptr_t)base + offset), &call->target);
    }
    call->proxy = shared_find(direct->targets[target->rank].words->proxy);
    call->target = (struct view){.base = (char *)target->displacement,
                                 .count = target->count,
                                 .type = type,
                                 .bytes = (size_t)target->count * type->size};
    datatype_hold(type);
    return 0;
}

static int check_sizes(const struct rma_access *access, const struct direct_call *call)
{
    const struct view *views = call->views;
    if (views[RMA_SOURCE].bytes > call->target.bytes)
        return fail(MPI_ERR_TRUNCATE,
                    "target_count: it describes %zu bytes, but origin_addr holds %zu; make the "
                    "counts and types match",
                    call->target.bytes, views[RMA_SOURCE].bytes);
    if (operand_is_used(access, RMA_RESULT) && views[RMA_RESULT].bytes < call->target.bytes)
        return fail(MPI_ERR_TRUNCATE,
                    "%s: it has room for %zu bytes, but target_count describes %zu; make the "
                    "counts and types match",
                    access->buffers[RMA_RESULT].name, views[RMA_RESULT].bytes, call->target.bytes);
    return 0;
}

static bool only_copies(const struct direct_call *call)
{
    return call->verb == RMA_PUT || call->verb == RMA_GET;
}

/* The call may have been moved. */
static struct update *update_of(struct direct_call *call)
{
    call->update.target = &call->target;
    call->update.source = &call->views[RMA_SOURCE];
    call->update.compare = &call->views[RMA_COMPARE];
    call->update.result = &call->views[RMA_RESULT];
    return &call->update;
}

static int open_operands(struct direct *direct, const struct origin *origin,
                         const struct rma_access *access, struct direct_call *call)
{
    bool stage[RMA_ROLES];
    TRY(operands_open(origin, access, call->views, stage));
    TRY(check_sizes(access, call));
    if (only_copies(call) || !call->target.bytes)
        return 0;
    call->update.op = access->verb == RMA_COMPARE_AND_SWAP ? MPI_REPLACE : access->op;
    rma_lock();
    int error = update_check(update_of(call), &direct->checked);
    rma_unlock();
    return error;
}

static int open_call(struct direct *direct, const struct origin *origin,
                     const struct rma_access *access, struct datatype *type,
                     struct direct_call *call)
{
    const struct rma_target *target = &access->target;
    TRY(operands_rehearse(access, MPI_PROC_NULL));
    TRY(direct_await_epoch(direct, target->rank, access->win));
    if (has_data(target, type))
        TRY((direct->dynamic ? open_in_region : open_in_window)(direct, target, type, call));
    return open_operands(direct, origin, access, call);
}

int direct_call_open(struct direct *direct, const struct origin *origin,
                     const struct rma_access *access, struct direct_call *call)
{
    struct datatype *type;
    if (direct->left)
        return fail(MPI_ERR_WIN, "win: the window has been freed");
    *call = (struct direct_call){.verb = access->verb, .rank = access->target.rank};
    TRY(datatype_get(access->target.type, &type));
    int error = open_call(direct, origin, access, type, call);
    datatype_release(type);
    if (error)
        (void)direct_call_close(direct, call);
    return error;
}

int direct_call_close(struct direct *direct, struct direct_call *call)
{
    operands_close(call->views);
    view_close(&call->target);
    if (!call->import)
        return 0;
    rma_lock();
    int error = gpu_queue_keep_import(&direct->queue, call->import);
    rma_unlock();
    call->import = NULL;
    return error;
}

/* What a view has of the packed bytes from `offset` on, up to `bytes`. */
static struct view piece_of(const struct view *view, size_t offset, size_t bytes)
{
    return offset < view->bytes ? view_part(view, offset, smaller(bytes, view->bytes - offset))
                                : (struct view){0};
}

/* The call works on an image of a piece of the target, of which only the bytes that it sends go
 * back. */
static int apply_by_proxy(struct gpu_queue *queue, struct direct_call *call, size_t offset,
                          const struct view *image)
{
    struct view source = piece_of(&call->views[RMA_SOURCE], offset, image->bytes);
    struct view result = piece_of(&call->views[RMA_RESULT], offset, image->bytes);
    struct update update = *update_of(call);
    update.target = image;
    update.source = &source;
    update.result = &result;
    if (call->verb != RMA_PUT)
        TRY(proxy_copy(call->proxy, PACK, &call->target, offset, image->bytes, image->base));
    int error = call->verb == RMA_PUT   ? gpu_queue_copy(queue, image, &source)
                : call->verb == RMA_GET ? gpu_queue_copy(queue, &result, image)
                                        : update_apply(queue, &update);
    TRY(error_first(error, gpu_queue_finish(queue)));
    return proxy_copy(call->proxy, UNPACK, &call->target, offset, source.bytes, image->base);
}

/* Keeps other updates of the target out until end_update. */
static int begin_update(struct direct *direct, int rank)
{
    TRY(gpu_queue_finish(&direct->queue));
    direct_seize(&direct->targets[rank].words->updating);
    return 0;
}

static int end_update(struct direct *direct, int rank, int error)
{
    error = error_first(error, gpu_queue_finish(&direct->queue));
    direct->targets[rank].words->updating = false;
    return error;
}

static int perform_piece(struct direct *direct, struct direct_call *call, size_t offset,
                         const struct view *image)
{
    if (only_copies(call))
        return apply_by_proxy(&direct->queue, call, offset, image);
    TRY(begin_update(direct, call->rank));
    return end_update(direct, call->rank, apply_by_proxy(&direct->queue, call, offset, image));
}

static int stage_piece(struct direct *direct, struct direct_call *call, size_t offset, size_t bytes)
{
    struct block block;
    struct view image;
    TRY(pool_take(NULL, bytes, &block));
    int error = view_open(&image, "target_disp", block.spot.at, (MPI_Count)bytes, MPI_BYTE);
    if (!error)
        error = perform_piece(direct, call, offset, &image);
    view_close(&image);
    pool_give(&block, bytes);
    return error;
}

/* Other threads and ranks get their turn between pieces, so those of an update are whole elements.
 */
static int perform_by_proxy(struct direct *direct, struct direct_call *call)
{
    struct datatype *element = NULL;
    if (!only_copies(call))
        TRY(elements_type(call->target.type, &element));
    size_t unit = element ? element->size : 1, room = GPU_QUEUE_HOST_PIECE / unit * unit;
    int error = 0;
    for (size_t done = 0; done < call->target.bytes && !error; done += room) {
        rma_lock();
        error = stage_piece(direct, call, done, smaller(call->target.bytes - done, room));
        rma_unlock();
    }
    return error;
}

static void note_copy(struct direct *direct)
{
    double now = job_clock();
    direct->queue.contested = false;
    for (int rank = 0; rank < direct->team.size; rank++) {
        struct target_words *words = direct->targets[rank].words;
        if (rank == direct->team.rank)
            words->copied_at = now;
        else if (now - words->copied_at < CONTEST_SECONDS)
            direct->queue.contested = true;
    }
}

static int perform(struct direct *direct, struct direct_call *call)
{
    struct gpu_queue *queue = &direct->queue;
    if (queue->gpu_is_shared && call->target.bytes > GPU_QUEUE_SMALL_COPY)
        note_copy(direct);
    if (call->verb == RMA_PUT)
        return gpu_queue_copy(queue, &call->target, &call->views[RMA_SOURCE]);
    if (call->verb == RMA_GET)
        return gpu_queue_copy(queue, &call->views[RMA_RESULT], &call->target);
    TRY(begin_update(direct, call->rank));
    return end_update(direct, call->rank, update_apply(queue, update_of(call)));
}

static int perform_mapped(struct direct *direct, struct direct_call *call)
{
    rma_lock();
    int error = perform(direct, call);
    rma_unlock();
    return error;
}

int direct_call_start(struct direct *direct, const struct origin *origin, struct direct_call *call)
{
    if (!call->target.bytes)
        return 0;
    int error = (call->proxy ? perform_by_proxy : perform_mapped)(direct, call);
    report_transfer(origin, call->proxy ? ROUTE_RING : ROUTE_IPC, call->target.bytes);
    if (call->proxy)
        report_detour(origin, DETOUR_UNMAPPED, call->target.bytes);
    return error;
}

/* Not with threads, because the wait could then fall in another's call that holds the job lock. */
int direct_call_try_start(struct direct *direct, const struct origin *origin,
                          struct direct_call *call, bool *started)
{
    const struct view *own = &call->views[call->verb == RMA_GET ? RMA_RESULT : RMA_SOURCE];
    *started = !call->target.bytes;
    if (*started || !only_copies(call) || job.threaded || !own->contiguous ||
        !call->target.contiguous || !gpu_queue_reaches(&direct->queue, own) ||
        !gpu_queue_reaches(&direct->queue, &call->target) || !gpu_queue_has_room(&direct->queue))
        return 0;
    *started = true;
    TRY(gpu_queue_follow_user_work(&direct->queue));
    return direct_call_start(direct, origin, call);
}

const struct view *direct_call_own_target(const struct direct *direct,
                                          const struct direct_call *call)
{
    return call->rank == direct->team.rank ? &call->target : NULL;
}

int direct_mark(struct direct *direct, struct mark *mark)
{
    struct gpu_queue *queue = &direct->queue;
    rma_lock();
    int error = queue->ended < queue->queued ? stream_mark(queue->stream, mark) : 0;
    rma_unlock();
    return error;
}
