/* Chooses the route of one access. */
#include "pipeline/progress.h"
#include "rma/operands.h"
#include "rma/request.h"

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

/* MPI orders accumulates and atomics, so none may overtake a request that has not been issued.
 * Returns the window if this access would. */
static struct window *would_overtake(const struct rma_access *access)
{
    if (!rma_requests_exist() || access->verb == RMA_PUT || access->verb == RMA_GET)
        return NULL;
    struct window *window = window_find(access->win);
    return window && rma_requests_await_issue(window) ? window : NULL;
}

static void keep_order(const struct rma_access *access)
{
    struct window *window = would_overtake(access);
    if (window)
        rma_requests_issue(window);
}

static int access_in_host(struct window *window, const struct origin *origin,
                          const struct rma_access *access)
{
    if (access->target.rank == MPI_PROC_NULL || access->win == MPI_WIN_NULL ||
        (access->has_request && !access->request))
        return operands_forward(access);
    if (!access->has_request)
        keep_order(access);
    bool must_queue = access->has_request && would_overtake(access);
    if (!must_queue && uses_only_host_buffers(access)) {
        TRY(operands_forward(access));
        return window ? window_note_access(window, access) : 0;
    }
    struct staged_access *record;
    if (!window)
        TRY(window_get(access->win, &window));
    TRY(staged_open(window, origin, access, &record));
    return record ? rma_request_staged(window, origin, record, access->request) : 0;
}

static int start_now(struct direct *direct, const struct origin *origin, struct direct_call *call)
{
    bool started;
    TRY(direct_call_try_start(direct, origin, call, &started));
    if (started)
        return 0;
    struct mark user_work;
    TRY(operands_mark_user_work(call->views, direct_call_own_target(direct, call), &user_work));
    TRY(progress_await(&user_work));
    /* It would otherwise wait under the job lock, perhaps for a copy behind the program's kernel.
     */
    if (call->verb != RMA_PUT && call->verb != RMA_GET)
        TRY(direct_finish(direct));
    return direct_call_start(direct, origin, call);
}

static int route(const struct origin *origin, const struct rma_access *access)
{
    struct window *window = window_find_with_device_memory(access->win);
    struct direct_call call;
    bool is_direct = false;
    if (window && window->direct)
        TRY(direct_call_open(window->direct, origin, access, &call, &is_direct));
    if (!is_direct)
        return access_in_host(window, origin, access);
    if (access->has_request)
        return rma_request_direct(window, origin, &call, access->request);
    keep_order(access);
    int error = start_now(window->direct, origin, &call);
    return error_first(error, direct_call_close(window->direct, &call));
}

int rma_access(const struct origin *origin, const struct rma_access *access)
{
    return error_raise(origin, route(origin, access));
}
