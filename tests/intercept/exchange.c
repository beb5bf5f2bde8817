/* Swaps a large device message between two ranks and sums a device int, with one call of each kind
 * and none from the harness. It is also built as a module, for load_locally. */
#include <cuda_runtime_api.h>
#include <mpi.h>
#include <stdio.h>

enum {
    BYTES = 2 << 20
};

int main(void)
{
    int rank, last = 0;
    char *out, *in;
    MPI_Request request;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    cudaMalloc((void **)&out, BYTES);
    cudaMalloc((void **)&in, BYTES);
    cudaMemset(out, rank + 1, BYTES);
    MPI_Irecv(in, BYTES, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &request);
    MPI_Send(out, BYTES, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(in + BYTES - sizeof last, &last, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("sum %#x\n", (unsigned)last);
    MPI_Finalize();
    return last != 0x03030303;
}
