/* What the examples in C share: start-up, copies that check for errors, and the verdict. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <cuda_runtime_api.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) check_cuda(#call, call)

static inline void check_cuda(const char *call, cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(error));
        MPI_Abort(MPI_COMM_WORLD, 1);
        exit(1); /* MPI_Abort can return before the job has ended. */
    }
}

/* Starts MPI and gives the ranks the GPUs in turn. */
static inline void example_start(int *argc, char ***argv, int *rank, int *ranks)
{
    int devices = 1;
    MPI_Init(argc, argv);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, ranks);
    CHECK(cudaGetDeviceCount(&devices));
    CHECK(cudaSetDevice(*rank % devices));
}

/* Ends MPI and returns the exit status, given how many values this rank found wrong. */
static inline int example_finish(int wrong)
{
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0 && wrong)
        printf("%d values are wrong\n", wrong);
    else if (rank == 0)
        printf("Every value is right\n");
    MPI_Finalize();
    return wrong != 0;
}

static inline void *host_memory(size_t size)
{
    void *memory = calloc(size, 1);
    if (!memory) {
        fprintf(stderr, "no memory for %zu bytes\n", size);
        exit(1); /* MPI_Abort can return before the job has ended. */
    }
    return memory;
}

/* A copy in new device memory. */
static inline void *upload(const void *host, size_t size)
{
    void *device = NULL;
    CHECK(cudaMalloc(&device, size));
    CHECK(cudaMemcpy(device, host, size, cudaMemcpyHostToDevice));
    return device;
}

/* A copy in new host memory. */
static inline void *download(const void *device, size_t size)
{
    void *host = host_memory(size);
    CHECK(cudaMemcpy(host, device, size, cudaMemcpyDeviceToHost));
    return host;
}

#endif
