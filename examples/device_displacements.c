/* MPI_Scatterv and MPI_Gatherv whose data, counts and displacements are all on the device. Rank r
 * gets r + 1 numbers, and they come back with the ranks in reverse order.
 *
 *     mpiexec -n 4 gpumpi-run examples/device_displacements
 */
#include "example.h"

enum {
    MOST_RANKS = 64,
    MOST_NUMBERS = MOST_RANKS * (MOST_RANKS + 1) / 2
};

struct arrays {
    int counts[MOST_RANKS], forwards[MOST_RANKS], backwards[MOST_RANKS];
    int numbers[MOST_NUMBERS], gathered[MOST_NUMBERS], mine[MOST_RANKS];
};

static void fill(struct arrays *arrays, int ranks)
{
    int total = ranks * (ranks + 1) / 2;
    for (int rank = 0; rank < ranks; rank++) {
        arrays->counts[rank] = rank + 1;
        arrays->forwards[rank] = rank * (rank + 1) / 2;
        arrays->backwards[rank] = total - arrays->forwards[rank] - arrays->counts[rank];
        for (int i = 0; i <= rank; i++)
            arrays->numbers[arrays->forwards[rank] + i] = 100 * (rank + 1) + i;
    }
}

static int count_wrong(const struct arrays *arrays, int ranks)
{
    const int *number = arrays->gathered;
    int wrong = 0;
    for (int rank = ranks - 1; rank >= 0; rank--)
        for (int i = 0; i <= rank; i++)
            wrong += *number++ != 100 * (rank + 1) + i;
    return wrong;
}

int main(int argc, char **argv)
{
    int rank = 0;
    int ranks = 0;
    example_start(&argc, &argv, &rank, &ranks);
    if (ranks > MOST_RANKS) {
        fprintf(stderr, "device_displacements: use at most %d ranks\n", MOST_RANKS);
        MPI_Abort(MPI_COMM_WORLD, 2);
        exit(2);
    }
    static struct arrays start;
    if (rank == 0)
        fill(&start, ranks);
    struct arrays *device = upload(&start, sizeof start);

    MPI_Scatterv(device->numbers, device->counts, device->forwards, MPI_INT, device->mine, rank + 1,
                 MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Gatherv(device->mine, rank + 1, MPI_INT, device->gathered, device->counts,
                device->backwards, MPI_INT, 0, MPI_COMM_WORLD);

    struct arrays *end = download(device, sizeof *end);
    int wrong = rank == 0 ? count_wrong(end, ranks) : 0;
    free(end);
    CHECK(cudaFree(device));
    return example_finish(wrong);
}
