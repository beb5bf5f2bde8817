/* The solver of stencil.cu, in CUDA C++. The benchmarks time it too. */
#ifndef EXAMPLES_HEAT_H
#define EXAMPLES_HEAT_H

#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

#include <mpi.h>

#define CUDA(call) require((call) == cudaSuccess, #call)

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    std::fprintf(stderr, "stencil: failed: %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
    std::exit(1);
}

/* A rank's box of the cube. Its arrays have one layer of halo all round; axis 2 varies fastest. */
struct box {
    int points[3];
    int first[3]; /* where it starts in the cube */

    __host__ __device__ size_t index(int i, int j, int k) const
    {
        return ((size_t)(i + 1) * (points[1] + 2) + j + 1) * (points[2] + 2) + k + 1;
    }

    size_t length() const
    {
        return index(points[0], points[1], points[2]) + 1;
    }
};

/* One block of threads takes one row. */
__global__ void start(box b, double *heat)
{
    int i = blockIdx.y, j = blockIdx.x;
    for (int k = threadIdx.x; k < b.points[2]; k += blockDim.x)
        heat[b.index(i, j, k)] =
            (7 * (b.first[0] + i) + 13 * (b.first[1] + j) + 29 * (b.first[2] + k)) % 101;
}

__global__ void diffuse(box b, const double *heat, double *next)
{
    int i = blockIdx.y, j = blockIdx.x;
    for (int k = threadIdx.x; k < b.points[2]; k += blockDim.x)
        next[b.index(i, j, k)] = 0.4 * heat[b.index(i, j, k)] +
                                 0.1 * (heat[b.index(i - 1, j, k)] + heat[b.index(i + 1, j, k)] +
                                        heat[b.index(i, j - 1, k)] + heat[b.index(i, j + 1, k)] +
                                        heat[b.index(i, j, k - 1)] + heat[b.index(i, j, k + 1)]);
}

/* The plane at `layer` along `axis`, where 0 is the lower halo. */
static MPI_Datatype plane(const box &b, int axis, int layer)
{
    int sizes[3], subsizes[3], starts[3];
    for (int a = 0; a < 3; a++) {
        sizes[a] = b.points[a] + 2;
        subsizes[a] = a == axis ? 1 : b.points[a];
        starts[a] = a == axis ? layer : 1;
    }
    MPI_Datatype type;
    MPI_Type_create_subarray(3, sizes, subsizes, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Side 2a is the lower one along axis a, and side 2a + 1 the upper. */
struct side {
    int neighbour;
    MPI_Datatype face, halo;
};

static void exchange_halos(double *heat, const side sides[6], MPI_Comm grid)
{
    MPI_Request requests[12];
    MPI_Status statuses[12];
    for (int s = 0; s < 6; s++)
        MPI_Irecv(heat, 1, sides[s].halo, sides[s].neighbour, s ^ 1, grid, &requests[s]);
    for (int s = 0; s < 6; s++)
        MPI_Isend(heat, 1, sides[s].face, sides[s].neighbour, s, grid, &requests[6 + s]);
    MPI_Waitall(12, requests, statuses);
}

static MPI_Comm split_cube(MPI_Comm comm, int edge, box *b, side sides[6])
{
    int ranks, shape[3] = {0, 0, 0}, periodic[3] = {0, 0, 0}, place[3];
    MPI_Comm grid;
    MPI_Comm_size(comm, &ranks);
    MPI_Dims_create(ranks, 3, shape);
    require(shape[0] <= edge, "at least one point for each rank along an edge");
    /* Cutting the fastest axis first gives even two ranks the most scattered faces. */
    std::swap(shape[0], shape[2]);
    MPI_Cart_create(comm, 3, shape, periodic, 0, &grid);
    MPI_Cart_get(grid, 3, shape, periodic, place);
    for (int a = 0; a < 3; a++) {
        b->first[a] = edge * place[a] / shape[a];
        b->points[a] = edge * (place[a] + 1) / shape[a] - b->first[a];
    }
    for (int a = 0; a < 3; a++) {
        sides[2 * a] = {0, plane(*b, a, 1), plane(*b, a, 0)};
        sides[2 * a + 1] = {0, plane(*b, a, b->points[a]), plane(*b, a, b->points[a] + 1)};
        MPI_Cart_shift(grid, a, 1, &sides[2 * a].neighbour, &sides[2 * a + 1].neighbour);
    }
    return grid;
}

/* One rank's part of a cube with `edge` points a side. Every call is collective. */
struct solver {
    int edge;
    long steps = 0;
    box part;
    side sides[6];
    MPI_Comm grid;
    double *heat, *next;

    solver(MPI_Comm comm, int points_per_edge) : edge(points_per_edge)
    {
        grid = split_cube(comm, edge, &part, sides);
        size_t bytes = part.length() * sizeof(double);
        CUDA(cudaMalloc(&heat, bytes));
        CUDA(cudaMalloc(&next, bytes));
        CUDA(cudaMemset(heat, 0, bytes));
        CUDA(cudaMemset(next, 0, bytes));
        start<<<dim3(part.points[1], part.points[0]), 64>>>(part, heat);
        CUDA(cudaDeviceSynchronize());
    }

    /* Queues the kernel of a step whose halos have been exchanged. */
    void compute(cudaStream_t stream)
    {
        diffuse<<<dim3(part.points[1], part.points[0]), 64, 0, stream>>>(part, heat, next);
        std::swap(heat, next);
        steps++;
    }

    void step()
    {
        exchange_halos(heat, sides, grid);
        compute(nullptr);
        CUDA(cudaDeviceSynchronize());
    }

    /* Returns the values, and frees the rest. */
    std::vector<double> finish()
    {
        std::vector<double> values(part.length());
        CUDA(cudaGetLastError());
        CUDA(cudaMemcpy(values.data(), heat, values.size() * sizeof(double),
                        cudaMemcpyDeviceToHost));
        CUDA(cudaFree(heat));
        CUDA(cudaFree(next));
        for (side &s : sides) {
            MPI_Type_free(&s.face);
            MPI_Type_free(&s.halo);
        }
        MPI_Comm_free(&grid);
        return values;
    }
};

/* Returns how many of this rank's points differ from those it gets by solving the cube alone. */
static long finish_and_compare(solver &shared)
{
    std::vector<double> mine = shared.finish();
    solver alone(MPI_COMM_SELF, shared.edge);
    while (alone.steps < shared.steps)
        alone.step();
    std::vector<double> whole = alone.finish();

    const box &b = shared.part;
    long differences = 0;
    for (int i = 0; i < b.points[0]; i++)
        for (int j = 0; j < b.points[1]; j++)
            for (int k = 0; k < b.points[2]; k++)
                differences +=
                    mine[b.index(i, j, k)] !=
                    whole[alone.part.index(b.first[0] + i, b.first[1] + j, b.first[2] + k)];
    return differences;
}

#endif
