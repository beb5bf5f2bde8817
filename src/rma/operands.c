#include "rma/operands.h"

#include "staging/admit.h"

int operands_open(const struct origin *origin, const struct rma_access *access,
                  struct view views[RMA_ROLES], bool stage[RMA_ROLES])
{
    for (int role = 0; role < RMA_ROLES; role++) {
        views[role] = (struct view){0};
        stage[role] = false;
    }
    for (int role = 0; role < RMA_ROLES; role++) {
        const struct rma_buffer *buffer = &access->buffers[role];
        struct view *view = &views[role];
        if (!operand_is_used(access, role))
            continue;
        TRY(view_open(view, buffer->name, buffer->at, buffer->count, buffer->type));
        TRY(admit(origin, FAMILY_RMA, buffer->name, view, &stage[role]));
    }
    return 0;
}

int operands_mark_user_work(const struct view views[RMA_ROLES], const struct view *other,
                            struct mark *mark)
{
    const struct view *marked = NULL;
    *mark = (struct mark){0};
    for (int index = 0; index <= RMA_ROLES; index++) {
        const struct view *view = index < RMA_ROLES ? &views[index] : other;
        if (!view || !view_on_device(view))
            continue;
        if (!marked)
            marked = view;
        else if (view->mixed || view->memory.context != marked->memory.context)
            TRY(view_await_user_work(view));
    }
    return marked ? view_mark_user_work(marked, mark) : 0;
}

void operands_close(struct view views[RMA_ROLES])
{
    for (int role = 0; role < RMA_ROLES; role++)
        view_close(&views[role]);
}

#define BUFFER(role)                                                                               \
    access->buffers[role].at, (host_count)access->buffers[role].count, access->buffers[role].type
#define TARGET target->rank, target->displacement, (host_count)target->count, target->type
#define FORWARD(plain, with_request, ...)                                                          \
    (access->has_request ? HOST_LARGE(with_request)(__VA_ARGS__, access->win, access->request)     \
                         : HOST_LARGE(plain)(__VA_ARGS__, access->win))

int operands_forward(const struct rma_access *access)
{
    const struct rma_buffer *buffers = access->buffers;
    const struct rma_target *target = &access->target;
    switch (access->verb) {
    case RMA_PUT:
        return FORWARD(Put, Rput, BUFFER(RMA_SOURCE), TARGET);
    case RMA_GET:
        return FORWARD(Get, Rget, BUFFER(RMA_RESULT), TARGET);
    case RMA_ACCUMULATE:
        return FORWARD(Accumulate, Raccumulate, BUFFER(RMA_SOURCE), TARGET, access->op);
    case RMA_GET_ACCUMULATE:
        return FORWARD(Get_accumulate, Rget_accumulate, BUFFER(RMA_SOURCE), BUFFER(RMA_RESULT),
                       TARGET, access->op);
    case RMA_FETCH_AND_OP:
        return host.Fetch_and_op(buffers[RMA_SOURCE].at, buffers[RMA_RESULT].at, target->type,
                                 target->rank, target->displacement, access->op, access->win);
    case RMA_COMPARE_AND_SWAP:
        break;
    }
    return host.Compare_and_swap(buffers[RMA_SOURCE].at, buffers[RMA_COMPARE].at,
                                 buffers[RMA_RESULT].at, target->type, target->rank,
                                 target->displacement, access->win);
}

int operands_rehearse(const struct rma_access *access, int rank)
{
    MPI_Request request = MPI_REQUEST_NULL;
    struct rma_access rehearsal = *access;
    rehearsal.target.rank = MPI_PROC_NULL;
    rehearsal.request = access->request ? &request : NULL;
    TRY(operands_forward(&rehearsal));
    if (access->has_request)
        TRY(host.Wait(&request, MPI_STATUS_IGNORE));
    if (rank == MPI_PROC_NULL)
        return 0;
    /* It has no request, since the host MPI might complete one only with the target's help. */
    rehearsal = (struct rma_access){.verb = RMA_PUT,
                                    .buffers[RMA_SOURCE].type = MPI_BYTE,
                                    .target = {rank, access->target.displacement, 0, MPI_BYTE},
                                    .win = access->win};
    return operands_forward(&rehearsal);
}
