/* Heat diffusion in a cube, split among the ranks, with halos exchanged straight from device memory
 * by subarray types. The solver, in heat.h, has no pack kernel: MPI is told the shape of each face.
 *
 *     mpiexec -n 4 gpumpi-run examples/stencil [--graph] [POINTS_PER_EDGE [STEPS]]
 *
 * With --graph, all the steps are one CUDA graph, which the CPU launches once and then waits for.
 * Each rank then solves the whole problem alone and compares its part, bit for bit.
 */
#include <cstdlib>
#include <cstring>

#include "heat.h"
#include "heat_graph.h"

/* The first step, in which MPI sets itself up, is not timed. */
static double seconds_a_step(solver &part, int steps)
{
    part.step();
    MPI_Barrier(part.grid);
    double began = MPI_Wtime();
    for (int step = 0; step < steps; step++)
        part.step();
    MPI_Barrier(part.grid);
    return (MPI_Wtime() - began) / steps;
}

static double seconds_a_step_in_a_graph(solver &part, int steps)
{
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    cudaGraphExec_t graph = capture_steps(part, steps, stream);
    MPI_Barrier(part.grid);
    double began = MPI_Wtime();
    CUDA(cudaGraphLaunch(graph, stream));
    CUDA(cudaStreamSynchronize(stream));
    MPI_Barrier(part.grid);
    double seconds = MPI_Wtime() - began;
    CUDA(cudaGraphExecDestroy(graph));
    CUDA(cudaStreamDestroy(stream));
    return seconds / steps;
}

/* Returns 0 unless the argument is a whole number from 1 to `most`. */
static int argument(int argc, char **argv, int position, int otherwise, int most)
{
    if (argc <= position)
        return otherwise;
    char *end;
    long value = std::strtol(argv[position], &end, 10);
    return *end || value < 1 || value > most ? 0 : (int)value;
}

int main(int argc, char **argv)
{
    bool graph = argc > 1 && std::strcmp(argv[1], "--graph") == 0;
    int edge = argument(argc, argv, graph + 1, 128, 1024);
    int steps =
        graph ? argument(argc, argv, 3, 1000, 10000) : argument(argc, argv, 2, 100, 1000000);
    if (!edge || !steps || argc > graph + 3) {
        std::fprintf(stderr, "usage: stencil [--graph] [POINTS_PER_EDGE, 1 to 1024 "
                             "[STEPS, 1 to 1000000, or to 10000 in a graph]]\n");
        return 2;
    }

    int rank, ranks, devices, level;
    MPI_Init_thread(&argc, &argv, graph ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CUDA(cudaGetDeviceCount(&devices));
    CUDA(cudaSetDevice(rank % devices));

    solver part(MPI_COMM_WORLD, edge);
    double step_seconds =
        graph ? seconds_a_step_in_a_graph(part, steps) : seconds_a_step(part, steps);
    long wrong = finish_and_compare(part);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        std::printf("stencil: %d^3 points on %d ranks, %.1f us a step, "
                    "%ld points differ from one rank\n",
                    edge, ranks, step_seconds * 1e6, wrong);
    MPI_Finalize();
    return wrong != 0;
}
