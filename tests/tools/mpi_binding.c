/* Stands in for MPI's own library when Python calls through ctypes: its file name begins with
 * "libmpi", so the report looks past it for the call site. */
#include <cuda_runtime_api.h>
#include <mpi.h>

void start(void);
void reduce(void);
void stop(void);

static void *value;

void start(void)
{
    MPI_Init(NULL, NULL);
    cudaMalloc(&value, sizeof(int));
}

void reduce(void)
{
    MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
}

void stop(void)
{
    cudaFree(value);
    MPI_Finalize();
}
