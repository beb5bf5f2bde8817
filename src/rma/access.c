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

static int access_in_host(struct window *window, const struct origin *origin,
                          const struct rma_access *access)
{
    if (access->target.rank == MPI_PROC_NULL || access->win == MPI_WIN_NULL ||
        uses_only_host_buffers(access))
        return operands_forward(access);
    if (!window)
        TRY(window_get(access->win, &window));
    return staged_access(window, origin, access);
}

int rma_access(const struct origin *origin, const struct rma_access *access)
{
    int rank = access->target.rank;
    struct window *window = window_find_with_device_memory(access->win);
    if (window && direct_serves(window->direct, rank))
        return error_raise(origin, direct_access(window->direct, origin, access));
    int error = access_in_host(window, origin, access);
    /* Counted only now, so that a flush which sees the count also completes the update. */
    if (window && window->exposure && rank == window->rank && access->verb != RMA_GET)
        window->exposure->own_updates++;
    return error_raise(origin, error);
}
