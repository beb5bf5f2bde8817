/* A node without a GPU. Plain MPI with no harness, because the run must print nothing. */
#include <mpi.h>
#include <stdlib.h>

enum {
    COUNT = 1 << 20 /* so that malloc maps the memory, and only a driver could tell its kind */
};

int main(int argc, char **argv)
{
    int rank = 0;
    int ranks = 0;
    int *values = calloc(COUNT, sizeof *values);
    if (!values)
        return EXIT_FAILURE;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    values[COUNT - 1] = rank + 1;
    MPI_Sendrecv_replace(values, COUNT, MPI_INT, (rank + 1) % ranks, 0, MPI_ANY_SOURCE, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int wrong = values[COUNT - 1] != (rank + ranks - 1) % ranks + 1;
    MPI_Allreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    wrong |= values[COUNT - 1] != ranks * (ranks + 1) / 2;
    MPI_Finalize();
    free(values);
    return wrong;
}
