/* An ordinary CUDA and MPI program: passes device buffers round a ring of ranks, sums them with
 * MPI_Allreduce, and checks the results. It knows nothing of gpumpi.
 *
 *     mpiexec -n 2 gpumpi-run ./ring
 */
#include "example.h"

static int count_wrong(const int *device, int count, int first, int step)
{
    int *values = download(device, count * sizeof(int));
    int wrong = 0;
    for (int i = 0; i < count; i++)
        wrong += values[i] != first + i * step;
    free(values);
    return wrong;
}

int main(int argc, char **argv)
{
    int rank = 0;
    int ranks = 0;
    example_start(&argc, &argv, &rank, &ranks);
    int left = (rank + ranks - 1) % ranks;
    int right = (rank + 1) % ranks;

    int wrong = 0;
    for (int count = 1; count <= 1 << 21; count *= 128) {
        size_t size = count * sizeof(int);
        int *values = host_memory(size);
        for (int i = 0; i < count; i++)
            values[i] = rank + i;
        int *mine = upload(values, size);
        int *theirs = upload(values, size);

        MPI_Sendrecv(mine, count, MPI_INT, right, 0, theirs, count, MPI_INT, left, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        wrong += count_wrong(theirs, count, left, 1);
        MPI_Allreduce(MPI_IN_PLACE, mine, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        wrong += count_wrong(mine, count, ranks * (ranks - 1) / 2, ranks);
        if (rank == 0)
            printf("MPI_Sendrecv and MPI_Allreduce on %zu bytes of device memory\n", size);

        CHECK(cudaFree(mine));
        CHECK(cudaFree(theirs));
        free(values);
    }
    return example_finish(wrong);
}
