/* What the C examples share. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <cuda_runtime_api.h>
#include <mpi.h>
#include <stdio.h>

/* Ends the job unless a CUDA runtime call succeeds. */
#define CUDA(call) require_cuda((call), #call)

static inline void require_cuda(cudaError_t result, const char *call)
{
    if (result == cudaSuccess)
        return;
    fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(result));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

#endif
