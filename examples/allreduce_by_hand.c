/* Sums one float on the device with MPI_Isend and MPI_Irecv, once for each rotation and reflection
 * of the rank order. Some CUDA-aware MPIs deadlock on this with four ranks on two nodes.
 *
 *     mpiexec -n 4 gpumpi-run ./allreduce_by_hand
 */
#include "example.h"

/* Each value travels once round the ring. */
static float sum_round_ring(float value, MPI_Comm comm)
{
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    float *slots = upload((float[]){value, 0}, 2 * sizeof value);
    float sum = value;
    for (int step = 1; step < ranks; step++) {
        float *in = &slots[step % 2];
        float *out = &slots[1 - step % 2];
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Isend(out, 1, MPI_FLOAT, (rank + 1) % ranks, 0, comm, &requests[0]);
        MPI_Irecv(in, 1, MPI_FLOAT, (rank + ranks - 1) % ranks, 0, comm, &requests[1]);
        MPI_Waitall(2, requests, statuses);
        CHECK(cudaMemcpy(&value, in, sizeof value, cudaMemcpyDeviceToHost));
        sum += value;
    }
    CHECK(cudaFree(slots));
    return sum;
}

int main(int argc, char **argv)
{
    int rank = 0;
    int ranks = 0;
    example_start(&argc, &argv, &rank, &ranks);
    int expected = ranks * (ranks + 1) / 2;
    int wrong = 0;
    for (int order = 0; order < 2 * ranks; order++) {
        int key = (rank + order) % ranks;
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, 0, order < ranks ? key : -key, &comm);
        wrong += sum_round_ring((float)(rank + 1), comm) != (float)expected;
        MPI_Comm_free(&comm);
    }
    return example_finish(wrong);
}
