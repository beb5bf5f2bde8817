/* MPI_Allreduce on device buffers, from one element to the size given in MiB (default 4), in place
 * and not.
 *
 *     mpiexec -n 4 gpumpi-run examples/allreduce 256
 */
#include <stdbool.h>

#include "example.h"

enum {
    MOST_MIB = 1024
};

/* Sums (rank + index) over the ranks, and returns how many of the sums are wrong. */
static int sum_and_check(int rank, int ranks, int count, bool in_place)
{
    size_t bytes = count * sizeof(double);
    double *values = host_memory(bytes);
    for (int i = 0; i < count; i++)
        values[i] = rank + i;
    double *input = upload(values, bytes);
    double *output = upload(values, bytes);
    free(values);

    MPI_Allreduce(in_place ? MPI_IN_PLACE : input, output, count, MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);

    double *sums = download(output, bytes);
    int wrong = 0;
    for (int i = 0; i < count; i++)
        wrong += sums[i] != ranks * (i + (ranks - 1) / 2.0);
    free(sums);
    CHECK(cudaFree(input));
    CHECK(cudaFree(output));
    return wrong;
}

int main(int argc, char **argv)
{
    char *end = "";
    long mib = argc > 1 ? strtol(argv[1], &end, 10) : 4;
    if (*end || mib < 1 || mib > MOST_MIB) {
        fprintf(stderr, "allreduce: '%s' is not a number of MiB from 1 to %d\n", argv[1], MOST_MIB);
        return 2;
    }
    int rank = 0;
    int ranks = 0;
    example_start(&argc, &argv, &rank, &ranks);

    int wrong = 0;
    for (int count = (int)((mib << 20) / sizeof(double)); count > 1; count /= 32)
        wrong += sum_and_check(rank, ranks, count, false) + sum_and_check(rank, ranks, count, true);
    wrong += sum_and_check(rank, ranks, 1, false) + sum_and_check(rank, ranks, 1, true);
    return example_finish(wrong);
}
