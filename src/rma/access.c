/* Chooses the route of one access. */
#include "core/quirks.h"
#include "rma/deferred.h"
#include "rma/operands.h"
#include "rma/split.h"

static bool uses_only_host_buffers(const struct rma_access *access)
{
    for (int role = 0; role < RMA_ROLES; role++) {
        const struct rma_buffer *buffer = &access->buffers[role];
        if (operand_is_used(access, role) &&
            !view_would_be_host(buffer->at, buffer->count, buffer->type))
            return false;
    }
    return true;
}

/* MPI orders accumulates and atomics, so none may overtake an access that has not been issued. */
static bool would_overtake(const struct rma_access *access)
{
    if (!deferred_any() || access->verb == RMA_PUT || access->verb == RMA_GET)
        return false;
    const struct window *window = window_find(access->win);
    return window && deferred_any_in(window);
}

static int access_in_host(struct window *window, const struct origin *origin,
                          const struct rma_access *access)
{
    if (access->target.rank == MPI_PROC_NULL || access->win == MPI_WIN_NULL ||
        (access->has_request && !access->request))
        return operands_forward(access);
    if (uses_only_host_buffers(access) && !would_overtake(access)) {
        TRY(operands_forward(access));
        return window ? window_note_access(window, access) : 0;
    }
    struct staged_access *record;
    if (!window)
        TRY(window_get(access->win, &window));
    TRY(staged_open(window, origin, access, &record));
    return record ? deferred_add_staged(window, origin, record, access->request) : 0;
}

/* Starts the call, or sets `*defers` and leaves the mark that it has to wait for. */
static int start_direct(struct window *window, const struct origin *origin, bool has_request,
                        struct direct_call *call, struct mark *user_work, bool *defers)
{
    struct direct *direct = window->direct;
    bool started = false;
    /* An earlier access would otherwise queue behind the later GPU work that this one follows. */
    if (!deferred_any_in(window))
        TRY(direct_call_try_start(direct, origin, call, &started));
    if (started)
        return 0;
    TRY(operands_mark_user_work(call->views, direct_call_own_target(direct, call), user_work));
    *defers = true;
    if (!has_request)
        TRY(deferred_choose(window, user_work, defers));
    if (*defers)
        return 0;
    /* It would otherwise wait under the job lock, perhaps for a copy behind the program's kernel.
     */
    if (call->verb != RMA_PUT && call->verb != RMA_GET)
        TRY(direct_finish(direct));
    return direct_call_start(direct, origin, call);
}

static int access_directly(struct window *window, const struct origin *origin,
                           const struct rma_access *access)
{
    struct direct_call call;
    TRY(direct_call_open(window->direct, origin, access, &call));
    struct mark user_work = {0};
    bool defers = false;
    int error = start_direct(window, origin, access->has_request, &call, &user_work, &defers);
    if (!error && (defers || access->has_request))
        return deferred_add_direct(window, origin, &call, defers ? &user_work : NULL,
                                   access->request);
    mark_drop(&user_work);
    return error_first(error, direct_call_close(window->direct, &call));
}

/* Where an access to a dynamic window goes. */
struct destination {
    struct region region; /* the first that it may reach; none if it is all in host memory */
    bool in_pieces;
};

static int place_data(const struct window *window, const struct rma_access *access,
                      struct datatype *type, struct destination *destination)
{
    const struct rma_target *target = &access->target;
    const struct region *region = &destination->region;
    struct byte_range range;
    TRY(elements_locate(type, target->count, target->displacement, &range));
    TRY(window_find_region(window, target->rank, range, &destination->region));
    bool host_overruns = quirks.fetching_accumulate_overruns && region->shadow &&
                         access->verb == RMA_GET_ACCUMULATE && !type->predefined &&
                         range.bytes != (size_t)target->count * type->size;
    destination->in_pieces =
        region->range.bytes && (!byte_range_holds(region->range, range) || host_overruns);
    return 0;
}

static int place(const struct window *window, const struct rma_access *access,
                 struct destination *destination)
{
    struct datatype *type;
    if (access->target.count <= 0 || !window_may_have_regions(window, access->target.rank))
        return 0;
    TRY(datatype_get(access->target.type, &type));
    int error = type && type->size ? place_data(window, access, type, destination) : 0;
    datatype_release(type);
    return error;
}

static int route(const struct origin *origin, const struct rma_access *access)
{
    struct window *window = directory_any_in_use() ? window_find(access->win)
                                                   : window_find_with_device_memory(access->win);
    if (!window)
        return access_in_host(NULL, origin, access);
    struct destination destination = {0};
    TRY(place(window, access, &destination));
    if (destination.in_pieces)
        return split_access(window, origin, access, route);
    if (destination.region.shadow) {
        /* The program names the device address, and the host MPI knows only the shadow. */
        struct rma_access redirected = *access;
        redirected.target.displacement =
            region_redirect(&destination.region, access->target.displacement);
        return access_in_host(window, origin, &redirected);
    }
    if (destination.region.range.bytes || direct_serves(window->direct, access->target.rank))
        return access_directly(window, origin, access);
    return access_in_host(window, origin, access);
}

int rma_access(const struct origin *origin, const struct rma_access *access)
{
    return error_raise(origin, route(origin, access));
}
