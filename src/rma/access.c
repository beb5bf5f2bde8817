/* Chooses the route of one access. */
#include "core/quirks.h"
#include "pipeline/progress.h"
#include "rma/deferred.h"
#include "rma/operands.h"
#include "rma/redirect.h"
#include "rma/split.h"

static split_start route;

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

static int access_shadows(struct window *window, const struct origin *origin,
                          const struct rma_access *access)
{
    struct redirected redirected = {.access = *access};
    int error = redirect(window, &redirected);
    if (!error)
        error = redirected.must_split ? split_access(window, origin, access, route)
                                      : access_in_host(window, origin, &redirected.access);
    /* The new target type has gaps, even if the program's had none. */
    if (!error && redirected.target_type && quirks.rget_completes_early &&
        access->verb == RMA_GET && access->has_request)
        error = BLOCKING(host.Win_flush_local(access->target.rank, access->win));
    redirected_close(&redirected);
    return error;
}

static int access_unmapped(struct window *window, const struct origin *origin,
                           const struct rma_access *access)
{
    struct window *listed = directory_any_in_use() ? window_find(access->win) : NULL;
    return listed && listed->directory ? access_shadows(listed, origin, access)
                                       : access_in_host(window, origin, access);
}

static int route(const struct origin *origin, const struct rma_access *access)
{
    struct window *window = window_find_with_device_memory(access->win);
    struct direct_call call;
    enum target_memory memory = TARGET_IN_HOST;
    if (window && window->direct)
        TRY(direct_call_open(window->direct, origin, access, &call, &memory));
    if (memory == TARGET_MIXED)
        return split_access(window, origin, access, route);
    if (memory == TARGET_SHADOWED)
        return access_shadows(window, origin, access);
    if (memory == TARGET_IN_HOST)
        return access_unmapped(window, origin, access);

    struct mark user_work = {0};
    bool defers = false;
    int error = start_direct(window, origin, access->has_request, &call, &user_work, &defers);
    if (!error && (defers || access->has_request))
        return deferred_add_direct(window, origin, &call, defers ? &user_work : NULL,
                                   access->request);
    mark_drop(&user_work);
    return error_first(error, direct_call_close(window->direct, &call));
}

int rma_access(const struct origin *origin, const struct rma_access *access)
{
    return error_raise(origin, route(origin, access));
}
