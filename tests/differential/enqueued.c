/* A step in which each rank either enqueues its part on a stream or makes ordinary calls. Without
 * gpumpi all make ordinary calls, so the traces show that the two give the same.
 */
#include "../enqueue/queue.h"
#include "program.h"

enum form {
    FORM_ORDINARY,
    FORM_NONBLOCKING,
    FORM_PERSISTENT,
    FORM_CAPTURED,
    FORMS
};

static struct queue queue;

void enqueued_open(void)
{
    if (test_is_bare())
        MPI_Comm_dup(MPI_COMM_WORLD, &queue.comm);
    else
        queue = queue_new();
}

void enqueued_close(void)
{
    if (test_is_bare())
        MPI_Comm_free(&queue.comm);
    else
        queue_free(&queue);
}

static enum form draw_own_form(void)
{
    enum form own = FORM_ORDINARY;
    for (int rank = 0; rank < test_ranks; rank++) {
        enum form form = draw(FORMS);
        if (rank == test_rank)
            own = form;
    }
    return own;
}

static void begin_work(enum form form)
{
    if (form == FORM_CAPTURED)
        begin_capture(&queue);
}

static void finish_work(enum form form)
{
    if (form == FORM_CAPTURED) {
        cudaGraphExec_t graph = end_capture(&queue);
        CUDA_OK(cudaGraphLaunch(graph, queue.cuda));
        CUDA_OK(cudaGraphExecDestroy(graph));
    }
    if (form != FORM_ORDINARY)
        queue_finish(&queue);
}

static void shift(struct operation *out, struct operation *in, int distance, enum form form)
{
    int to = rank_after(distance), from = rank_after(-distance);
    void *sent = out->buffers[0].data, *received = in->buffers[0].data;
    if (form == FORM_ORDINARY) {
        MPI_Sendrecv(sent, out->count, out->type, to, 0, received, in->count, in->type, from,
                     MPI_ANY_TAG, queue.comm, &in->status);
    } else if (form == FORM_NONBLOCKING) {
        MPIX_Isend_enqueue(sent, out->count, out->type, to, 0, queue.comm, &out->request);
        MPIX_Recv_enqueue(received, in->count, in->type, from, MPI_ANY_TAG, queue.comm,
                          &in->status);
        MPIX_Wait_enqueue(&out->request, MPI_STATUS_IGNORE);
    } else {
        MPI_Send_init(sent, out->count, out->type, to, 0, queue.comm, &out->request);
        MPI_Recv_init(received, in->count, in->type, from, 0, queue.comm, &in->request);
        out->persistent = in->persistent = true;
        begin_work(form);
        MPIX_Start_enqueue(&in->request, queue.stream);
        MPIX_Start_enqueue(&out->request, queue.stream);
        MPIX_Wait_enqueue(&out->request, MPI_STATUS_IGNORE);
        MPIX_Wait_enqueue(&in->request, &in->status);
    }
    finish_work(form);
}

static void step_shift(enum form drawn, enum form form)
{
    struct operation both[2];
    struct shape shape = draw_shape(draw_size());
    operation_begin(&both[0], shape, draw_own_kind());
    shape = draw_shape_like(shape, chance(60) ? 0 : (int)draw_size() / 8);
    operation_begin(&both[1], shape, draw_own_kind());
    both[1].has_status = true;
    shift(&both[0], &both[1], draw(test_ranks), form);
    for (int index = 0; index < 2; index++) {
        operation_describe(&both[index], "shift on a stream, form %d", drawn);
        operation_completed(&both[index]);
        operation_end(&both[index]);
    }
}

static void step_reduce(enum form drawn, enum form form)
{
    struct operation op;
    struct shape shape = {.element = ELEMENT_INT, .elements = (int)(draw_size() / sizeof(int))};
    operation_begin(&op, shape, draw_own_kind());
    op.buffers[1] = buffer_new(draw_own_kind(), op.buffers[0].size);
    bool in_place = chance(50);
    operation_describe(&op, "Allreduce on a stream, form %d, in place %d", drawn, in_place);
    begin_work(form);
    (form == FORM_ORDINARY ? MPI_Allreduce : MPIX_Allreduce_enqueue)(
        in_place ? MPI_IN_PLACE : op.buffers[0].data, op.buffers[!in_place].data, op.count, op.type,
        MPI_BXOR, queue.comm);
    finish_work(form);
    operation_completed(&op);
    operation_end(&op);
}

void step_enqueued(void)
{
    enum form drawn = draw_own_form();
    (chance(70) ? step_shift : step_reduce)(drawn, test_is_bare() ? FORM_ORDINARY : drawn);
}
