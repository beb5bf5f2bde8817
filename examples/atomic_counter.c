/* Every rank adds to three counters on rank 0 at once: by MPI_Accumulate, by MPI_Fetch_and_op and
 * by MPI_Compare_and_swap. Operands and counters are each in host and in device memory in turn.
 *
 *     mpiexec -n 4 gpumpi-run examples/atomic_counter
 */
#include <stdbool.h>
#include <stdio.h>

#include "example.h"

enum {
    TURNS = 20
};

enum counter {
    BY_ACCUMULATE,
    BY_FETCH_AND_OP,
    BY_SWAP,
    COUNTERS
};

struct operands {
    long one, fetched;
    long wanted, expected, found;
};

static void copy(void *to, const void *from, size_t bytes)
{
    CHECK(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
}

static void add_by_swap(struct operands *operands, MPI_Win win)
{
    struct operands now = {.one = 1};
    do {
        now.expected = now.found;
        now.wanted = now.found + 1;
        copy(operands, &now, sizeof now);
        MPI_Compare_and_swap(&operands->wanted, &operands->expected, &operands->found, MPI_LONG, 0,
                             BY_SWAP, win);
        MPI_Win_flush(0, win);
        copy(&now, operands, sizeof now);
    } while (now.found != now.expected);
}

/* Returns, on rank 0, whether every total is exact. */
static bool count(struct operands *operands, long *counters, int ranks)
{
    long totals[COUNTERS] = {0};
    copy(counters, totals, sizeof totals);
    copy(operands, &(struct operands){.one = 1}, sizeof *operands);

    MPI_Win win;
    MPI_Win_create(counters, sizeof totals, sizeof *totals, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Accumulate(&operands->one, 1, MPI_LONG, 0, BY_ACCUMULATE, 1, MPI_LONG, MPI_SUM, win);
        MPI_Fetch_and_op(&operands->one, &operands->fetched, MPI_LONG, 0, BY_FETCH_AND_OP, MPI_SUM,
                         win);
        MPI_Win_flush(0, win);
        add_by_swap(operands, win);
    }
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    copy(totals, counters, sizeof totals);
    MPI_Win_free(&win);

    long exact = (long)TURNS * ranks;
    return totals[BY_ACCUMULATE] == exact && totals[BY_FETCH_AND_OP] == exact &&
           totals[BY_SWAP] == exact;
}

int main(int argc, char **argv)
{
    static const char *const places[2] = {"host", "device"};
    int rank;
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    struct operands host_operands;
    long host_counters[COUNTERS];
    void *operands[2] = {&host_operands};
    void *counters[2] = {host_counters};
    CHECK(cudaMalloc(&operands[1], sizeof host_operands));
    CHECK(cudaMalloc(&counters[1], sizeof host_counters));

    int failures = 0;
    for (int origin = 0; origin < 2; origin++) {
        for (int target = 0; target < 2; target++) {
            bool exact = count(operands[origin], counters[target], ranks);
            if (rank != 0)
                continue;
            printf("%s operands, %s counters: %s\n", places[origin], places[target],
                   exact ? "correct" : "WRONG");
            failures += !exact;
        }
    }
    CHECK(cudaFree(operands[1]));
    CHECK(cudaFree(counters[1]));
    MPI_Finalize();
    return failures != 0;
}
