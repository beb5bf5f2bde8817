/* Steps of all ranks at once: collectives and windows. Integers keep the reductions exact. */
#include "program.h"

/* Calls the blocking form or, if the operation is to stay pending, the nonblocking one. */
#define COLLECTIVE(blocking, nonblocking, ...)                                                     \
    (operation_describe(op, #blocking), is_pending                                                 \
                                            ? MPI_##nonblocking(__VA_ARGS__, comm, &op->request)   \
                                            : MPI_##blocking(__VA_ARGS__, comm))

static struct shape integers(int count)
{
    return (struct shape){.element = ELEMENT_INT, .elements = count};
}

/* Both buffers have room for `count` integers from every rank. */
static void call_on_integers(struct operation *op, int count, MPI_Comm comm, bool is_pending)
{
    /* These must outlive a nonblocking call, and no program has more steps. */
    static int arrays[256][2][MAX_RANKS];
    int *counts = arrays[current_step % LENGTH(arrays)][0];
    int *places = arrays[current_step % LENGTH(arrays)][1];
    for (int rank = 0; rank < test_ranks; rank++) {
        counts[rank] = draw(count + 1);
        places[rank] = (test_ranks - 1 - rank) * count;
    }
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    void *in = op->buffers[0].data;
    void *out = op->buffers[1].data;
    int root = draw(test_ranks);
    MPI_Op reduce = (MPI_Op[]){MPI_SUM, MPI_BXOR, MPI_BOR, MPI_PROD}[draw(4)];
    MPI_Datatype type = MPI_UNSIGNED;
    switch (draw(10)) {
    case 0:
        COLLECTIVE(Allreduce, Iallreduce, in, out, count, type, reduce);
        break;
    case 1:
        COLLECTIVE(Allreduce, Iallreduce, MPI_IN_PLACE, in, count, type, reduce);
        break;
    case 2:
        /* MPICH 4.0.2 itself writes to the receive buffer of a rank that leads a node, and gives
         * wrong sums if the communicator's first node has one rank and a later one has more. */
        if (test_mpi_is("MPICH 4.0")) {
            comm = comms[0];
            rank = test_rank;
        }
        COLLECTIVE(Reduce, Ireduce, in, rank == root ? out : NULL, count, type, reduce, root);
        break;
    case 3:
        COLLECTIVE(Scan, Iscan, in, out, count, type, reduce);
        break;
    case 4:
        COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, in, out, count, type, reduce);
        break;
    case 5:
        COLLECTIVE(Allgather, Iallgather, in, count, type, out, count, type);
        break;
    case 6:
        COLLECTIVE(Allgatherv, Iallgatherv, in, counts[rank], type, out, counts, places, type);
        break;
    case 7:
        COLLECTIVE(Alltoall, Ialltoall, in, count, type, out, count, type);
        break;
    case 8:
        COLLECTIVE(Gatherv, Igatherv, in, counts[rank], type, out, counts, places, type, root);
        break;
    default:
        COLLECTIVE(Scatterv, Iscatterv, in, counts, places, type, out, counts[rank], type, root);
    }
}

void step_collective(void)
{
    MPI_Comm comm = comms[draw(COMMS)];
    bool is_pending = chance(35);
    struct operation now;
    struct operation *op = &now;
    for (int rank = 0; is_pending && rank < test_ranks; rank++) {
        struct operation *slot = pending_add(rank);
        pending_ready(slot);
        if (rank == test_rank)
            op = slot;
    }
    size_t size = draw_size();
    if (chance(20)) {
        struct shape shapes[2] = {draw_shape(size)};
        shapes[1] = draw_shape_like(shapes[0], 0);
        int root = draw(test_ranks);
        operation_begin(op, shapes[test_rank % 2], draw_own_kind());
        COLLECTIVE(Bcast, Ibcast, op->buffers[0].data, op->count, op->type, root);
    } else {
        int count = (int)(size / sizeof(int));
        operation_begin(op, integers(count * test_ranks), draw_own_kind());
        op->buffers[1] = buffer_new(draw_own_kind(), op->buffers[0].size);
        call_on_integers(op, count, comm, is_pending);
    }
    if (!is_pending) {
        operation_completed(op);
        operation_end(op);
    }
}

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
    operation_begin(&op, integers(3 * count), draw_own_kind());
    operation_describe(&op, is_passive ? "window with locks" : "window with fences");
    op.buffers[1] = buffer_new(draw_own_kind(), op.buffers[0].size);
    buffer_fill(&op.buffers[1], current_seed + test_rank);
    unsigned *origin = op.buffers[1].data;

    MPI_Win win;
    MPI_Win_create(op.buffers[0].data, (MPI_Aint)op.buffers[0].size, sizeof(int), MPI_INFO_NULL,
                   comms[0], &win);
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
