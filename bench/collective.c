#include "collective.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>

#include "kernels.h"
#include "support/bench.h"
#include "support/shape.h"

enum {
    ROOT = 0
};

enum form {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT,
    AFTER_KERNEL
};

/* How many blocks a rank sends or receives. */
enum blocks {
    NONE,
    ONE,
    SIDES, /* one for each neighbour on a ring */
    EACH
};

/* Whose blocks are added up in a result. */
enum sum {
    NO_SUM,
    OF_ALL,
    UP_TO_OWN,
    BELOW_OWN
};

struct run {
    const struct spelling *spelling;
    int rank, ranks;
    struct shape block;
    struct buffer out, in;
    int *counts, *displs, *byte_displs;
    MPI_Datatype *types;
    MPI_Comm comm;
    MPI_Request request;
};

struct call {
    const char *name;
    void (*make)(struct run *run, enum form form);
    enum blocks root_sends, root_receives, other_sends, other_receives;
    enum sum sum;
};

struct spelling {
    const struct call *call;
    enum form form;
    enum shape_kind shape;
};

#if BENCH_MPI_4
#define INIT(name, ...) MPI_##name##_init(__VA_ARGS__, r->comm, MPI_INFO_NULL, &r->request)
#else
#define INIT(name, ...) abort()
#endif

/* Defines make_NAME, which makes the call in a given form. */
#define FORMS(name, nonblocking_name, ...)                                                         \
    static void make_##name(struct run *r, enum form form)                                         \
    {                                                                                              \
        if (form == NONBLOCKING)                                                                   \
            MPI_##nonblocking_name(__VA_ARGS__, r->comm, &r->request);                             \
        else if (form == PERSISTENT)                                                               \
            INIT(name, __VA_ARGS__);                                                               \
        else                                                                                       \
            MPI_##name(__VA_ARGS__, r->comm);                                                      \
    }

#define BLOCK r->block.count, r->block.type
#define OPERANDS r->out.mpi, r->in.mpi, BLOCK, MPI_SUM
#define BLOCKS r->out.mpi, BLOCK, r->in.mpi, BLOCK
#define VECTOR(buffer) r->buffer.mpi, r->counts, r->displs, r->block.type
#define TYPED(buffer) r->buffer.mpi, r->counts, r->byte_displs, r->types

FORMS(Allreduce, Iallreduce, OPERANDS)
FORMS(Reduce, Ireduce, OPERANDS, ROOT)
FORMS(Reduce_scatter_block, Ireduce_scatter_block, OPERANDS)
FORMS(Scan, Iscan, OPERANDS)
FORMS(Exscan, Iexscan, OPERANDS)
FORMS(Bcast, Ibcast, r->rank == ROOT ? r->out.mpi : r->in.mpi, BLOCK, ROOT)
FORMS(Gather, Igather, BLOCKS, ROOT)
FORMS(Scatter, Iscatter, BLOCKS, ROOT)
FORMS(Allgather, Iallgather, BLOCKS)
FORMS(Alltoall, Ialltoall, BLOCKS)
FORMS(Alltoallv, Ialltoallv, VECTOR(out), VECTOR(in))
FORMS(Alltoallw, Ialltoallw, TYPED(out), TYPED(in))
FORMS(Neighbor_alltoall, Ineighbor_alltoall, BLOCKS)

#define CALL(name) #name, make_##name

static const struct call calls[] = {
    {CALL(Allreduce), ONE, ONE, ONE, ONE, OF_ALL},
    {CALL(Reduce), ONE, ONE, ONE, NONE, OF_ALL},
    {CALL(Reduce_scatter_block), EACH, ONE, EACH, ONE, OF_ALL},
    {CALL(Scan), ONE, ONE, ONE, ONE, UP_TO_OWN},
    {CALL(Exscan), ONE, ONE, ONE, ONE, BELOW_OWN},
    {CALL(Bcast), ONE, NONE, NONE, ONE, NO_SUM},
    {CALL(Gather), ONE, EACH, ONE, NONE, NO_SUM},
    {CALL(Scatter), EACH, ONE, NONE, ONE, NO_SUM},
    {CALL(Allgather), ONE, EACH, ONE, EACH, NO_SUM},
    {CALL(Alltoall), EACH, EACH, EACH, EACH, NO_SUM},
    {CALL(Alltoallv), EACH, EACH, EACH, EACH, NO_SUM},
    {CALL(Alltoallw), EACH, EACH, EACH, EACH, NO_SUM},
    {CALL(Neighbor_alltoall), SIDES, SIDES, SIDES, SIDES, NO_SUM},
};

static void step(void *state)
{
    struct run *run = state;
    enum form form = run->spelling->form;
    if (form == AFTER_KERNEL && run->out.kind != KIND_HOST)
        run_rewrite(run->out.data, run->out.bytes);
    if (run->out.bytes)
        buffer_before_send(run->out);
    if (form == PERSISTENT)
        MPI_Start(&run->request);
    else
        run->spelling->call->make(run, form);
    if (run->request != MPI_REQUEST_NULL)
        MPI_Wait(&run->request, MPI_STATUS_IGNORE);
    if (run->in.bytes)
        buffer_after_receive(run->in);
}

/* A rank sends its weight times these whole numbers, so that sums are exact in any order. */
static float unit_value(size_t index)
{
    return (float)(index % 4093 + 1);
}

static int weight(int rank)
{
    return rank + 1;
}

/* The weight that a received block must show, and which of its senders' blocks it was. */
static int received_weight(const struct run *run, int block, int *sent_block)
{
    const struct call *call = run->spelling->call;
    *sent_block = call->root_sends == EACH ? run->rank : 0;
    if (call->root_sends == SIDES) {
        *sent_block = 1 - block;
        return weight((run->rank + (block ? 1 : run->ranks - 1)) % run->ranks);
    }
    if (call->sum == NO_SUM)
        return weight(block);
    int terms = call->sum == OF_ALL ? run->ranks : run->rank + (call->sum == UP_TO_OWN);
    return terms * (terms + 1) / 2;
}

static bool block_is_right(const struct run *run, int block, const float *values)
{
    size_t floats = run->block.span / sizeof(float), row = run->block.row / sizeof(float);
    int sent_block;
    float factor = (float)received_weight(run, block, &sent_block);
    if (factor == 0)
        return true; /* Exscan's result on the first rank is undefined. */
    bool right = true;
    for (size_t start = 0; start < floats; start += row) {
        bool gap = start / row % 2;
        for (size_t i = start; i < start + row; i++)
            right &= values[block * floats + i] ==
                     (gap ? 0 : factor * unit_value(sent_block * floats + i));
    }
    return right;
}

/* New contents in the same buffers, which nothing cached while timing can supply. */
static bool verify(struct run *run)
{
    float *values = bench_allocate(MAX(run->out.bytes, run->in.bytes));
    for (size_t i = 0; i < run->out.bytes / sizeof(float); i++)
        values[i] = (float)weight(run->rank) * unit_value(i);
    if (run->out.bytes)
        buffer_write(run->out, values);
    step(run);
    if (run->in.bytes)
        buffer_read(run->in, values);
    bool right = true;
    for (int block = 0; block * run->block.span < run->in.bytes; block++)
        right &= block_is_right(run, block, values);
    free(values);
    return right;
}

static struct buffer get_blocks(const struct point *point, enum blocks blocks, size_t bytes)
{
    if (blocks == NONE)
        return (struct buffer){0};
    return buffer_get(point->kind, bytes * (blocks == EACH    ? point->ranks
                                            : blocks == SIDES ? 2
                                                              : 1));
}

static MPI_Comm ring(int ranks)
{
    static MPI_Comm made = MPI_COMM_NULL;
    if (made == MPI_COMM_NULL)
        MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, (int[]){true}, false, &made);
    return made;
}

static void describe_blocks(struct run *run)
{
    run->counts = bench_allocate(sizeof(int) * 3 * run->ranks);
    run->displs = run->counts + run->ranks;
    run->byte_displs = run->displs + run->ranks;
    run->types = bench_allocate(run->ranks * sizeof(MPI_Datatype));
    for (int rank = 0; rank < run->ranks; rank++) {
        run->counts[rank] = run->block.count;
        run->displs[rank] = rank * run->block.count;
        run->byte_displs[rank] = (int)(rank * run->block.span);
        run->types[rank] = run->block.type;
    }
}

static bool time_call(struct point *point)
{
    const struct spelling *spelling = point->variant;
    const struct call *call = spelling->call;
    bool root = point->rank == ROOT;
    struct run run = {spelling,
                      point->rank,
                      point->ranks,
                      shape_make(spelling->shape, point->bytes),
                      .comm = call->root_sends == SIDES ? ring(point->ranks) : MPI_COMM_WORLD,
                      .request = MPI_REQUEST_NULL};
    run.out = get_blocks(point, root ? call->root_sends : call->other_sends, run.block.span);
    run.in = get_blocks(point, root ? call->root_receives : call->other_receives, run.block.span);
    describe_blocks(&run);
    if (spelling->form == PERSISTENT)
        call->make(&run, PERSISTENT);

    bench_time(point, step, &run, 1);
    bool right = verify(&run);

    if (spelling->form == PERSISTENT)
        MPI_Request_free(&run.request);
    shape_free(&run.block);
    free(run.counts);
    free(run.types);
    return right;
}

static void add(const char *name, const char *summary, struct spelling spelling)
{
    const struct call *call = spelling.call;
    const struct shape_words *words = &shape_words[spelling.shape];
    bool one_block = call->root_sends <= ONE && call->root_receives <= ONE;
    bench_add((struct measure){bench_text("%s%s", name, words->suffix),
                               bench_text("%s%s", summary, words->phrase), .ranks = 4,
                               .smallest = words->smallest, .largest = (one_block ? 64 : 16) * MIB,
                               .growth = 2, .run = time_call, .variant = &spelling},
              sizeof spelling);
}

void collective_add_measures(void)
{
    for (const struct call *call = calls; call < calls + sizeof calls / sizeof *calls; call++) {
        const char *names[] = {call->name,
                               bench_text("I%c%s", tolower(call->name[0]), call->name + 1),
                               bench_text("%s_init", call->name)};
        for (enum form form = 0; form <= (BENCH_MPI_4 ? PERSISTENT : NONBLOCKING); form++) {
            add(names[form], names[form], (struct spelling){call, form, SHAPE_FLOATS});
            if (call->sum == NO_SUM)
                add(names[form], names[form], (struct spelling){call, form, SHAPE_ROWS});
        }
    }
    add("kernel-allreduce", "A kernel, then Allreduce",
        (struct spelling){calls, AFTER_KERNEL, SHAPE_FLOATS});
}
