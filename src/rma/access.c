/* Chooses the route of one access. */
#include "rma/direct.h"
#include "rma/operands.h"
#include "rma/window.h"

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

int rma_access(const struct origin *origin, const struct rma_access *access)
{
    int rank = access->target.rank;
    struct window *window = window_find_with_device_memory(access->win);
    if (window && direct_serves(window->direct, rank))
        return error_raise(origin, direct_access(window->direct, origin, access));
    if (window && window->exposure && rank == window->rank && access->verb != RMA_GET)
        window->exposure->self_updated = true;

    if (rank == MPI_PROC_NULL || access->win == MPI_WIN_NULL || uses_only_host_buffers(access))
        return operands_forward(access);
    int error = window ? 0 : window_get(access->win, &window);
    return error_raise(origin, error ? error : staged_access(window, origin, access));
}
