/* The step that runs collectives, in any form. Integers keep the reductions exact. */
#include <dlfcn.h>

#include "program.h"

#if defined OPEN_MPI && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define INIT(name) MPIX_##name##_init
#else
#define INIT(name) MPI_##name##_init
#endif

enum form {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT
};

/* One call. The arrays must outlive it. */
struct drawn_call {
    struct operation *op;
    enum form form;
    MPI_Comm comm;
    int rank, count;
    int counts[MAX_RANKS], places[MAX_RANKS], bytes[MAX_RANKS];
    MPI_Datatype types[MAX_RANKS];
};

#define COLLECTIVE(name, nonblocking, ...)                                                         \
    (operation_describe(call->op, #name ", form %d", call->form),                                  \
     call->form == BLOCKING ? MPI_##name(__VA_ARGS__, call->comm)                                  \
     : call->form == NONBLOCKING                                                                   \
         ? MPI_##nonblocking(__VA_ARGS__, call->comm, &call->op->request)                          \
         : INIT(name)(__VA_ARGS__, call->comm, MPI_INFO_NULL, &call->op->request))

/* MPICH 4.0.2's own persistent Gather, Scatter and Allgather are broken. */
static void avoid_broken_persistence(struct drawn_call *call)
{
    if (call->form == PERSISTENT && test_mpi_is("MPICH 4.0"))
        call->form = NONBLOCKING;
}

static void use_ring(struct drawn_call *call)
{
    call->comm = comms[0];
    call->rank = test_rank;
}

static void call_reduction(struct drawn_call *call, void *in, void *out)
{
    int count = call->count, root = draw(test_ranks);
    MPI_Op op = (MPI_Op[]){MPI_SUM, MPI_BXOR, MPI_BOR, MPI_PROD}[draw(4)];
    MPI_Datatype type = MPI_UNSIGNED;
    switch (draw(8)) {
    case 0:
        COLLECTIVE(Allreduce, Iallreduce, in, out, count, type, op);
        break;
    case 1:
        COLLECTIVE(Allreduce, Iallreduce, MPI_IN_PLACE, in, count, type, op);
        break;
    case 2:
        /* MPICH 4.0.2 itself writes to the receive buffer of a rank that leads a node, and gives
         * wrong sums if the communicator's first node has one rank and a later one has more. */
        if (test_mpi_is("MPICH 4.0"))
            use_ring(call);
        COLLECTIVE(Reduce, Ireduce, in, call->rank == root ? out : NULL, count, type, op, root);
        break;
    case 3:
        COLLECTIVE(Scan, Iscan, in, out, count, type, op);
        break;
    case 4:
        COLLECTIVE(Scan, Iscan, MPI_IN_PLACE, in, count, type, op);
        break;
    case 5:
        COLLECTIVE(Exscan, Iexscan, in, out, count, type, op);
        break;
    case 6:
        COLLECTIVE(Reduce_scatter, Ireduce_scatter, in, out, call->counts, type, op);
        break;
    default:
        COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, in, out, count, type, op);
    }
}

static void call_rooted(struct drawn_call *call, void *in, void *out)
{
    int count = call->count, own = call->counts[call->rank], root = draw(test_ranks);
    MPI_Datatype type = MPI_UNSIGNED;
    switch (draw(4)) {
    case 0:
        avoid_broken_persistence(call);
        COLLECTIVE(Gather, Igather, in, count, type, out, count, type, root);
        break;
    case 1:
        avoid_broken_persistence(call);
        COLLECTIVE(Scatter, Iscatter, in, count, type, out, count, type, root);
        break;
    case 2:
        COLLECTIVE(Gatherv, Igatherv, in, own, type, out, call->counts, call->places, type, root);
        break;
    default:
        COLLECTIVE(Scatterv, Iscatterv, in, call->counts, call->places, type, out, own, type, root);
    }
}

/* What two ranks exchange is the smaller of their counts, so it is the same both ways. */
static void pair_counts(struct drawn_call *call)
{
    int own = call->counts[call->rank];
    for (int rank = 0; rank < test_ranks; rank++)
        call->counts[rank] = call->counts[rank] < own ? call->counts[rank] : own;
}

static void call_exchange(struct drawn_call *call, void *in, void *out)
{
    int count = call->count, *counts = call->counts, *places = call->places;
    MPI_Datatype type = MPI_UNSIGNED;
    switch (draw(8)) {
    case 0:
        avoid_broken_persistence(call);
        COLLECTIVE(Allgather, Iallgather, in, count, type, out, count, type);
        break;
    case 1:
        COLLECTIVE(Allgatherv, Iallgatherv, in, counts[call->rank], type, out, counts, places,
                   type);
        break;
    case 2:
        COLLECTIVE(Alltoall, Ialltoall, in, count, type, out, count, type);
        break;
    case 3:
        COLLECTIVE(Alltoall, Ialltoall, MPI_IN_PLACE, count, type, out, count, type);
        break;
    case 4:
        pair_counts(call);
        COLLECTIVE(Alltoallv, Ialltoallv, in, counts, places, type, out, counts, places, type);
        break;
    case 5:
        pair_counts(call);
        COLLECTIVE(Alltoallw, Ialltoallw, in, counts, call->bytes, call->types, out, counts,
                   call->bytes, call->types);
        break;
    case 6:
        use_ring(call);
        COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, in, count, type, out, count, type);
        break;
    default:
        use_ring(call);
        COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, in, count, type, out, count, type);
    }
}

/* Every rank makes the same mistake, and the error's class goes in the trace. */
static void call_wrongly(struct drawn_call *call, void *in, void *out)
{
    int code, mistake = draw(4);
    call->form = BLOCKING;
    MPI_Comm_set_errhandler(call->comm, MPI_ERRORS_RETURN);
    if (mistake == 0)
        code = COLLECTIVE(Bcast, Ibcast, in, call->count, MPI_INT, test_ranks);
    else if (mistake == 1)
        code = COLLECTIVE(Allreduce, Iallreduce, in, out, call->count, MPI_FLOAT, MPI_BAND);
    else if (mistake == 2)
        code = COLLECTIVE(Alltoall, Ialltoall, in, -1, MPI_INT, out, call->count, MPI_INT);
    else
        code = COLLECTIVE(Allgather, Iallgather, in, 1, MPI_INT, out, 1, MPI_DATATYPE_NULL);
    MPI_Comm_set_errhandler(call->comm, MPI_ERRORS_ARE_FATAL);
    operation_describe(call->op, ", class %d", test_error_class(code));
}

/* Every buffer here is new, and gpumpi would otherwise map none of them. */
static void maybe_expect_reuse(const struct buffer *buffer)
{
    int (*warm_up)(const void *, size_t) = NULL;
    *(void **)&warm_up = dlsym(RTLD_DEFAULT, "gpumpi_warm_up");
    if (chance(70) && warm_up && buffer->kind == MEM_DEVICE)
        warm_up(buffer->data, 0);
}

/* Both buffers have room for `count` integers from every rank. */
static void call_on_integers(struct drawn_call *call, size_t size, enum mem_kind kind)
{
    struct operation *op = call->op;
    call->count = (int)(size / sizeof(int));
    for (int rank = 0; rank < test_ranks; rank++) {
        call->counts[rank] = draw(call->count + 1);
        call->places[rank] = (test_ranks - 1 - rank) * call->count;
        call->bytes[rank] = call->places[rank] * (int)sizeof(int);
        call->types[rank] = MPI_UNSIGNED;
    }
    operation_begin(
        op, (struct shape){.element = ELEMENT_INT, .elements = call->count * test_ranks}, kind);
    op->buffers[1] = buffer_new(chance(80) ? kind : draw_own_kind(), op->buffers[0].size);
    buffer_fill(&op->buffers[1], current_seed + test_rank);
    maybe_expect_reuse(&op->buffers[0]);
    maybe_expect_reuse(&op->buffers[1]);
    void *in = op->buffers[0].data, *out = op->buffers[1].data;
    int family = draw(20);
    if (family == 0 && call->form == BLOCKING)
        call_wrongly(call, in, out);
    else if (family < 8)
        call_reduction(call, in, out);
    else if (family < 12)
        call_rooted(call, in, out);
    else
        call_exchange(call, in, out);
}

static void call_bcast(struct drawn_call *call, size_t size, enum mem_kind kind)
{
    struct shape shapes[2] = {draw_shape(size)};
    shapes[1] = draw_shape_like(shapes[0], 0);
    int root = draw(test_ranks);
    struct operation *op = call->op;
    operation_begin(op, shapes[test_rank % 2], kind);
    maybe_expect_reuse(&op->buffers[0]);
    COLLECTIVE(Bcast, Ibcast, op->buffers[0].data, op->count, op->type, root);
}

static void run_one(enum form form)
{
    /* No program has more calls. */
    static struct drawn_call calls[1024];
    static unsigned made;
    struct drawn_call *call = &calls[made++ % LENGTH(calls)];
    struct operation now;
    *call = (struct drawn_call){.op = &now, .form = form, .comm = comms[draw(COMMS)]};
    MPI_Comm_rank(call->comm, &call->rank);
    for (int rank = 0; form != BLOCKING && rank < test_ranks; rank++) {
        struct operation *slot = pending_add(rank);
        pending_ready(slot);
        call->op = rank == test_rank ? slot : call->op;
    }
    size_t size = chance(40) ? 16 * KIB + (size_t)draw(32 << 10) : draw_size();
    enum mem_kind kind = draw_own_kind();
    if (chance(20))
        call_bcast(call, size, kind);
    else
        call_on_integers(call, size, kind);

    call->op->persistent = call->form == PERSISTENT;
    call->op->collective = true;
    if (call->op->persistent)
        MPI_Start(&call->op->request);
    if (form == BLOCKING) {
        operation_completed(&now);
        operation_end(&now);
    }
    call->op = NULL;
}

void step_collective(void)
{
    if (chance(50)) {
        run_one(BLOCKING);
        return;
    }
    for (int burst = 1 + draw(4); burst > 0 && pending_has_room(); burst--)
        run_one(chance(25) ? PERSISTENT : NONBLOCKING);
}
