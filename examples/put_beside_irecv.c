/* With a receive posted and two windows open, each rank sends and puts device data of growing sizes
 * to the next. The data must arrive, and nothing else may change: not the bytes after it, the other
 * window, or the posted receive's buffer.
 *
 *     mpiexec -n 2 gpumpi-run examples/put_beside_irecv
 */
#include <stdbool.h>
#include <stdio.h>

#include "example.h"

enum {
    LARGEST = 1 << 20,
    ROOM = LARGEST + 64,
    BLANK = 0xEE
};

enum array {
    SOURCE,
    SENT,
    POSTED,
    WINDOW,
    OTHER_WINDOW,
    ARRAYS
};

static unsigned char *arrays[ARRAYS];
static unsigned char on_host[ROOM];

static unsigned char pattern(int rank, int index)
{
    return (unsigned char)((index + 17 * rank) % 233);
}

/* Whether the array starts with so many bytes of the rank's pattern, and is blank after them. */
static bool holds(enum array array, int rank, int bytes)
{
    CHECK(cudaMemcpy(on_host, arrays[array], ROOM, cudaMemcpyDeviceToHost));
    for (int i = 0; i < ROOM; i++) {
        if (on_host[i] != (i < bytes ? pattern(rank, i) : BLANK))
            return false;
    }
    return true;
}

static bool exchange(int bytes, int next, int previous, MPI_Win win)
{
    MPI_Request request;
    MPI_Irecv(arrays[SENT], ROOM, MPI_BYTE, previous, 1, MPI_COMM_WORLD, &request);
    MPI_Win_fence(0, win);
    MPI_Send(arrays[SOURCE], bytes, MPI_BYTE, next, 1, MPI_COMM_WORLD);
    MPI_Put(arrays[SOURCE], bytes, MPI_BYTE, next, 0, bytes, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return holds(SENT, previous, bytes) && holds(WINDOW, previous, bytes) &&
           holds(OTHER_WINDOW, previous, 0) && holds(POSTED, previous, 0);
}

int main(int argc, char **argv)
{
    int rank;
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int next = (rank + 1) % ranks;
    int previous = (rank + ranks - 1) % ranks;

    for (int array = 0; array < ARRAYS; array++) {
        CHECK(cudaMalloc((void **)&arrays[array], ROOM));
        CHECK(cudaMemset(arrays[array], BLANK, ROOM));
    }
    for (int i = 0; i < ROOM; i++)
        on_host[i] = pattern(rank, i);
    CHECK(cudaMemcpy(arrays[SOURCE], on_host, ROOM, cudaMemcpyHostToDevice));

    MPI_Win win;
    MPI_Win other;
    MPI_Request posted;
    MPI_Win_create(arrays[WINDOW], ROOM, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_create(arrays[OTHER_WINDOW], ROOM, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &other);
    MPI_Irecv(arrays[POSTED], ROOM, MPI_BYTE, previous, 2, MPI_COMM_WORLD, &posted);

    /* Libraries change their ways at powers of two, so try each, and a byte to either side. */
    int failures = 0;
    for (int size = 1024; size <= LARGEST; size *= 2) {
        for (int bytes = size - 1; bytes <= size + 1; bytes++)
            failures += !exchange(bytes, next, previous, win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(arrays[SOURCE], 1000, MPI_BYTE, next, 2, MPI_COMM_WORLD);
    MPI_Wait(&posted, MPI_STATUS_IGNORE);
    failures += !holds(POSTED, previous, 1000);

    MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("sends and puts beside a posted receive: %s\n", failures ? "WRONG" : "correct");
    MPI_Win_free(&win);
    MPI_Win_free(&other);
    for (int array = 0; array < ARRAYS; array++)
        CHECK(cudaFree(arrays[array]));
    MPI_Finalize();
    return failures != 0;
}
