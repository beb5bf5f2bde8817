/* Blocking collectives, their floors, and steps of two solvers. A size is that of one block. */
#include <err.h>
#include <stdlib.h>

#include "coll_kernels.h"
#include "stencil.h"
#include "support/bench.h"
#include "support/floor.h"

enum {
    ROOT = 0
};

/* How many blocks a rank sends and receives. */
enum blocks {
    NONE,
    ONE,
    EACH
};

struct run {
    int rank, ranks;
    int count; /* floats in a block */
    struct buffer out, in;
    int *counts, *displs;
    void (*call)(const struct run *run);
};

static void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes + 1);
    if (!memory)
        errx(1, "no memory for %zu bytes", bytes);
    return memory;
}

static void step(void *state)
{
    const struct run *run = state;
    if (run->out.bytes)
        buffer_before_send(run->out);
    run->call(run);
    if (run->in.bytes)
        buffer_after_receive(run->in);
}

/* Whole numbers, so that sums are exact in any order. */
static float sent(int rank, size_t index)
{
    return (float)((index % 4093 + 1) * (size_t)(rank + 1));
}

/* New contents in the same buffers, which nothing cached while timing can supply. */
static bool verify(struct run *run, enum blocks sends, bool reduces)
{
    size_t count = run->count, in_count = run->in.bytes / sizeof(float);
    float *values = allocate(run->out.bytes > run->in.bytes ? run->out.bytes : run->in.bytes);
    for (size_t i = 0; i < run->out.bytes / sizeof(float); i++)
        values[i] = sent(run->rank, i);
    if (run->out.bytes)
        buffer_write(run->out, values);
    step(run);
    if (run->in.bytes)
        buffer_read(run->in, values);

    size_t first = sends == EACH ? run->rank * count : 0;
    float rank_total = (float)run->ranks * (float)(run->ranks + 1) / 2;
    bool right = true;
    for (size_t block = 0; block * count < in_count; block++)
        for (size_t i = 0; i < count; i++)
            right &= values[block * count + i] ==
                     (reduces ? sent(0, first + i) * rank_total : sent((int)block, first + i));
    free(values);
    return right;
}

static struct buffer get_blocks(const struct point *point, enum blocks blocks, size_t bytes)
{
    if (blocks == NONE)
        return (struct buffer){0};
    return buffer_get(point->kind, blocks == EACH ? point->ranks * bytes : bytes);
}

/* What the root and the other ranks send and receive. */
struct shape {
    enum blocks root_sends, root_receives, other_sends, other_receives;
    bool reduces;
};

static bool time_call(struct point *point, void (*call)(const struct run *), struct shape shape)
{
    bool root = point->rank == ROOT;
    int count = (int)((point->bytes + sizeof(float) - 1) / sizeof(float));
    size_t bytes = count * sizeof(float);
    struct run run = {point->rank,
                      point->ranks,
                      count,
                      get_blocks(point, root ? shape.root_sends : shape.other_sends, bytes),
                      get_blocks(point, root ? shape.root_receives : shape.other_receives, bytes),
                      allocate(point->ranks * sizeof(int)),
                      allocate(point->ranks * sizeof(int)),
                      call};
    for (int rank = 0; rank < run.ranks; rank++) {
        run.counts[rank] = count;
        run.displs[rank] = rank * count;
    }
    bench_time(point, step, &run, 1);
    bool right = verify(&run, shape.root_sends, shape.reduces);
    free(run.counts);
    free(run.displs);
    return right;
}

/* Defines a measure's function from its shape and its MPI call. */
#define COLLECTIVE(name, root_sends, root_receives, other_sends, other_receives, reduces, call)    \
    static void call_##name(const struct run *run)                                                 \
    {                                                                                              \
        call;                                                                                      \
    }                                                                                              \
    static bool name(struct point *point)                                                          \
    {                                                                                              \
        return time_call(                                                                          \
            point, call_##name,                                                                    \
            (struct shape){root_sends, root_receives, other_sends, other_receives, reduces});      \
    }

#define OPERANDS run->out.mpi, run->in.mpi, run->count, MPI_FLOAT, MPI_SUM
#define BLOCKS run->out.mpi, run->count, MPI_FLOAT, run->in.mpi, run->count, MPI_FLOAT

COLLECTIVE(allreduce, ONE, ONE, ONE, ONE, true, MPI_Allreduce(OPERANDS, MPI_COMM_WORLD))
COLLECTIVE(reduce, ONE, ONE, ONE, NONE, true, MPI_Reduce(OPERANDS, ROOT, MPI_COMM_WORLD))
COLLECTIVE(reduce_scatter, EACH, ONE, EACH, ONE, true,
           MPI_Reduce_scatter_block(OPERANDS, MPI_COMM_WORLD))
COLLECTIVE(bcast, ONE, NONE, NONE, ONE, false,
           MPI_Bcast(run->rank == ROOT ? run->out.mpi : run->in.mpi, run->count, MPI_FLOAT, ROOT,
                     MPI_COMM_WORLD))
COLLECTIVE(gather, ONE, EACH, ONE, NONE, false, MPI_Gather(BLOCKS, ROOT, MPI_COMM_WORLD))
COLLECTIVE(scatter, EACH, ONE, NONE, ONE, false, MPI_Scatter(BLOCKS, ROOT, MPI_COMM_WORLD))
COLLECTIVE(allgather, ONE, EACH, ONE, EACH, false, MPI_Allgather(BLOCKS, MPI_COMM_WORLD))
COLLECTIVE(alltoall, EACH, EACH, EACH, EACH, false, MPI_Alltoall(BLOCKS, MPI_COMM_WORLD))
COLLECTIVE(alltoallv, EACH, EACH, EACH, EACH, false,
           MPI_Alltoallv(run->out.mpi, run->counts, run->displs, MPI_FLOAT, run->in.mpi,
                         run->counts, run->displs, MPI_FLOAT, MPI_COMM_WORLD))

/* A floor is one copy that reads and writes as many bytes in all as the collective must. */
static bool allreduce_copy(struct point *point)
{
    return floor_on_device(point, (size_t)point->ranks);
}

static bool bcast_copy(struct point *point)
{
    return floor_on_device(point, (size_t)point->ranks / 2);
}

static bool alltoall_copy(struct point *point)
{
    return floor_on_device(point, (size_t)point->ranks * (size_t)point->ranks);
}

struct solver {
    int rank, ranks;
    struct buffer halo, edge, scalar, total;
};

static void solver_step(void *state)
{
    const struct solver *solver = state;
    int count = (int)(solver->edge.bytes / sizeof(double));
    launch_relaxation((double *)solver->halo.data, (double *)solver->edge.data, count,
                      (double *)solver->scalar.data);
    CUDA(cudaStreamSynchronize(0));

    buffer_before_send(solver->edge);
    MPI_Sendrecv(solver->edge.mpi, count, MPI_DOUBLE, (solver->rank + 1) % solver->ranks, 0,
                 solver->halo.mpi, count, MPI_DOUBLE,
                 (solver->rank + solver->ranks - 1) % solver->ranks, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    buffer_after_receive(solver->halo);

    buffer_before_send(solver->scalar);
    MPI_Allreduce(solver->scalar.mpi, solver->total.mpi, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    buffer_after_receive(solver->total);
}

/* Each step adds one to the halo and passes it on, so the end depends on every exchange. */
static bool solver(struct point *point)
{
    size_t count = (point->bytes + sizeof(double) - 1) / sizeof(double);
    struct solver solver = {point->rank,
                            point->ranks,
                            buffer_get(point->kind, count * sizeof(double)),
                            buffer_get(point->kind, count * sizeof(double)),
                            buffer_get(point->kind, sizeof(double)),
                            buffer_get(point->kind, sizeof(double))};
    double *values = allocate(count * sizeof(double)), total;
    for (size_t i = 0; i < count; i++)
        values[i] = (double)i + point->rank;
    buffer_write(solver.halo, values);

    long steps = bench_time(point, solver_step, &solver, 1);

    buffer_read(solver.halo, values);
    buffer_read(solver.total, &total);
    long origin = (point->rank + point->ranks - steps % point->ranks) % point->ranks;
    bool right = total == point->ranks * ((double)steps + (point->ranks - 1) / 2.0);
    for (size_t i = 0; i < count; i++)
        right &= values[i] == (double)i + (double)(origin + steps);
    free(values);
    return right;
}

#define UP_TO(bytes) .ranks = 4, .smallest = 8, .largest = (bytes), .growth = 2
#define FLOOR_OF(name) .kinds = 1U << KIND_DEVICE, .floor_of = (name)

static const struct measure measures[] = {
    {"allreduce", "Allreduce, a sum of floats", UP_TO(64 * MIB), .run = allreduce},
    {"reduce", "Reduce, a sum of floats", UP_TO(64 * MIB), .run = reduce},
    {"reduce-scatter", "Reduce_scatter_block, with this size a rank", UP_TO(16 * MIB),
     .run = reduce_scatter},
    {"bcast", "Bcast", UP_TO(64 * MIB), .run = bcast},
    {"gather", "Gather, with this size a rank", UP_TO(16 * MIB), .run = gather},
    {"scatter", "Scatter, with this size a rank", UP_TO(16 * MIB), .run = scatter},
    {"allgather", "Allgather, with this size a rank", UP_TO(16 * MIB), .run = allgather},
    {"alltoall", "Alltoall, with this size a pair", UP_TO(16 * MIB), .run = alltoall},
    {"alltoallv", "Alltoallv, with this size a pair", UP_TO(16 * MIB), .run = alltoallv},
    {"solver", "A kernel, a ring exchange of this size, and an Allreduce of 8 bytes", .ranks = 4,
     .smallest = 256 * KIB, .largest = 256 * KIB, .kinds = ~(1U << KIND_HOST), .run = solver},
    {"stencil", "A step of examples/stencil on a cube of this size, where 2 MiB is 64^3",
     .ranks = 4, .smallest = 2 * MIB, .largest = 16 * MIB, .growth = 8, .kinds = 1U << KIND_DEVICE,
     .run = stencil_run},
    {"allreduce-copy", "One device copy that touches as many bytes as Allreduce", UP_TO(64 * MIB),
     FLOOR_OF("allreduce"), .run = allreduce_copy},
    {"bcast-copy", "One device copy that touches as many bytes as Bcast", UP_TO(64 * MIB),
     FLOOR_OF("bcast"), .run = bcast_copy},
    {"alltoall-copy", "One device copy that touches as many bytes as Alltoall", UP_TO(16 * MIB),
     FLOOR_OF("alltoall"), .run = alltoall_copy},
};

int main(int argc, char **argv)
{
    return bench_main(argc, argv, measures, sizeof measures / sizeof *measures);
}
