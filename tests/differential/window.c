/* The step that makes a window, uses it and frees it. Integers keep the accumulates exact. */
#include "program.h"

/* The window has three parts: one that a neighbour puts into, one that it gets, and one to which
 * every rank adds. The origin buffer has the same three. */
/* On host buffers, the fence of MPICH 4.0.2 over UCX 1.13.1 can return before a Get has ended. */
static bool fence_is_unreliable_for(const struct buffer *buffer)
{
    return test_mpi_is("MPICH 4.0") &&
           (test_is_bare() || buffer->kind == MEM_HOST || buffer->kind == MEM_PINNED);
}

void step_window(void)
{
    int count = 1 + (int)(draw_size() / sizeof(int));
    int target = (test_rank + 1) % test_ranks;
    int summed = draw(test_ranks);
    bool is_passive = chance(50);
    struct operation op;
    operation_begin(&op, (struct shape){.element = ELEMENT_INT, .elements = 3 * count},
                    draw_own_kind());
    operation_describe(&op, is_passive ? "window with locks" : "window with fences");
    op.buffers[1] = buffer_new(draw_own_kind(), op.buffers[0].size);
    buffer_fill(&op.buffers[1], current_seed + test_rank);
    unsigned *origin = op.buffers[1].data;

    MPI_Win win;
    MPI_Win_create(op.buffers[0].data, (MPI_Aint)op.buffers[0].size, sizeof(int), MPI_INFO_NULL,
                   comms[0], &win);
    operation_access_wrongly(&op, origin, target, win);
    if (is_passive)
        MPI_Win_lock_all(0, win);
    else
        MPI_Win_fence(0, win);
    if (!is_passive && fence_is_unreliable_for(&op.buffers[1])) {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Rput(origin, count, MPI_UNSIGNED, target, 0, count, MPI_UNSIGNED, win, &requests[0]);
        MPI_Rget(origin + count, count, MPI_UNSIGNED, target, count, count, MPI_UNSIGNED, win,
                 &requests[1]);
        MPI_Waitall(2, requests, statuses);
    } else {
        MPI_Put(origin, count, MPI_UNSIGNED, target, 0, count, MPI_UNSIGNED, win);
        MPI_Get(origin + count, count, MPI_UNSIGNED, target, count, count, MPI_UNSIGNED, win);
    }
    MPI_Accumulate(origin + 2 * count, count, MPI_UNSIGNED, summed, 2 * count, count, MPI_UNSIGNED,
                   MPI_SUM, win);
    if (is_passive)
        MPI_Win_unlock_all(win);
    else
        MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    operation_completed(&op);
    operation_end(&op);
}
