#include "steps.h"

#include <math.h>
#include <stdlib.h>

#include "kernels.h"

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
bool steps_solver(struct point *point)
{
    size_t count = (point->bytes + sizeof(double) - 1) / sizeof(double);
    struct solver solver = {point->rank,
                            point->ranks,
                            buffer_get(point->kind, count * sizeof(double)),
                            buffer_get(point->kind, count * sizeof(double)),
                            buffer_get(point->kind, sizeof(double)),
                            buffer_get(point->kind, sizeof(double))};
    double *values = bench_allocate(count * sizeof(double)), total;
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

enum {
    FACES = 6,
    EDGES = 12,
    HALOS = 26
};

/* Halo h holds the doubles from starts[h] to starts[h + 1] of each buffer. */
struct halos {
    int rank, ranks;
    int starts[HALOS + 1];
    struct buffer in, out, scalar;
};

/* Halo h goes so many ranks ahead, which is never to the rank itself. */
static int halo_distance(const struct halos *halos, int h)
{
    return 1 + h % (halos->ranks - 1);
}

static void halos_step(void *state)
{
    const struct halos *halos = state;
    const int *starts = halos->starts;
    launch_relaxation((double *)halos->in.data, (double *)halos->out.data, starts[HALOS],
                      (double *)halos->scalar.data);
    CUDA(cudaStreamSynchronize(0));

    MPI_Request requests[2 * HALOS];
    MPI_Status statuses[2 * HALOS];
    buffer_before_send(halos->out);
    for (int h = 0; h < HALOS; h++)
        MPI_Irecv((double *)halos->in.mpi + starts[h], starts[h + 1] - starts[h], MPI_DOUBLE,
                  (halos->rank + halos->ranks - halo_distance(halos, h)) % halos->ranks, h,
                  MPI_COMM_WORLD, &requests[h]);
    for (int h = 0; h < HALOS; h++)
        MPI_Isend((double *)halos->out.mpi + starts[h], starts[h + 1] - starts[h], MPI_DOUBLE,
                  (halos->rank + halo_distance(halos, h)) % halos->ranks, h, MPI_COMM_WORLD,
                  &requests[HALOS + h]);
    MPI_Waitall(2 * HALOS, requests, statuses);
    buffer_after_receive(halos->in);
}

bool steps_halos(struct point *point)
{
    struct halos halos = {.rank = point->rank, .ranks = point->ranks};
    int edge = (int)lround(sqrt((double)point->bytes / sizeof(double)));
    for (int h = 0; h < HALOS; h++)
        halos.starts[h + 1] = halos.starts[h] + (h < FACES           ? edge * edge
                                                 : h < FACES + EDGES ? edge
                                                                     : 1);
    halos.in = buffer_get(point->kind, halos.starts[HALOS] * sizeof(double));
    halos.out = buffer_get(point->kind, halos.in.bytes);
    halos.scalar = buffer_get(KIND_DEVICE, sizeof(double));
    double *values = bench_allocate(halos.in.bytes);
    for (int i = 0; i < halos.starts[HALOS]; i++)
        values[i] = i + point->rank;
    buffer_write(halos.in, values);

    long steps = bench_time(point, halos_step, &halos, 1);

    buffer_read(halos.in, values);
    bool right = true;
    for (int h = 0; h < HALOS; h++) {
        long back = steps * halo_distance(&halos, h) % point->ranks;
        long origin = (point->rank + point->ranks - back) % point->ranks;
        for (int i = halos.starts[h]; i < halos.starts[h + 1]; i++)
            right &= values[i] == (double)(i + origin + steps);
    }
    free(values);
    return right;
}

/* A cube is cut into slabs across its first axis before, and across its second after. */
struct transpose {
    struct buffer before, after;
    int *ones, *zeroes;
    MPI_Datatype *sent, *received;
};

static void transpose_step(void *state)
{
    const struct transpose *t = state;
    buffer_before_send(t->before);
    MPI_Alltoallw(t->before.mpi, t->ones, t->zeroes, t->sent, t->after.mpi, t->ones, t->zeroes,
                  t->received, MPI_COMM_WORLD);
    buffer_after_receive(t->after);
}

/* Part `which` along `axis` of a slab that is `edge` long there, and `thickness` along the other.
 */
static MPI_Datatype slab_part(int edge, int thickness, int axis, int which)
{
    int sizes[] = {thickness, thickness, edge}, starts[3] = {0};
    sizes[axis] = edge;
    starts[axis] = which * thickness;
    MPI_Datatype type;
    MPI_Type_create_subarray(3, sizes, (int[]){thickness, thickness, edge}, starts, MPI_ORDER_C,
                             MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Each double is its own index in the whole cube, counted from one. */
static bool transpose_verify(struct transpose *t, int rank, size_t edge, size_t thickness)
{
    size_t count = t->before.bytes / sizeof(double), plane = thickness * edge;
    double *values = bench_allocate(t->before.bytes);
    for (size_t i = 0; i < count; i++)
        values[i] = (double)(rank * count + i + 1);
    buffer_write(t->before, values);
    transpose_step(t);
    buffer_read(t->after, values);
    bool right = true;
    for (size_t x = 0; x < edge; x++)
        for (size_t i = 0; i < plane; i++)
            right &= values[x * plane + i] == (double)(x * edge * edge + rank * plane + i + 1);
    free(values);
    return right;
}

bool steps_transpose(struct point *point)
{
    int ranks = point->ranks;
    int thickness = (int)ceil(round(cbrt((double)point->bytes / sizeof(double))) / ranks);
    int edge = thickness * ranks;
    size_t bytes = sizeof(double) * thickness * edge * edge;
    struct transpose t = {buffer_get(point->kind, bytes),
                          buffer_get(point->kind, bytes),
                          bench_allocate(ranks * sizeof(int)),
                          bench_allocate(ranks * sizeof(int)),
                          bench_allocate(ranks * sizeof(MPI_Datatype)),
                          bench_allocate(ranks * sizeof(MPI_Datatype))};
    for (int peer = 0; peer < ranks; peer++) {
        t.ones[peer] = 1;
        t.sent[peer] = slab_part(edge, thickness, 1, peer);
        t.received[peer] = slab_part(edge, thickness, 0, peer);
    }
    bench_time(point, transpose_step, &t, 1);
    bool right = transpose_verify(&t, point->rank, edge, thickness);
    for (int peer = 0; peer < ranks; peer++) {
        MPI_Type_free(&t.sent[peer]);
        MPI_Type_free(&t.received[peer]);
    }
    free(t.ones);
    free(t.zeroes);
    free(t.sent);
    free(t.received);
    return right;
}
