/* Sends device messages of around 10 KB and more while another receive stays posted, and checks
 * that each changes its own bytes and no others. Some CUDA-aware MPIs corrupt data above that size.
 *
 *     mpiexec -n 2 gpumpi-run ./send_with_posted_receive
 */
#include "example.h"

enum {
    ROOM = 3 << 20,
    POSTED_TAG = 1
};

static char byte_of(int size, int i)
{
    return (char)(i < size ? 1 + (size + i) % 101 : 0);
}

static int count_wrong(const char *device, int size)
{
    char *bytes = download(device, ROOM);
    int wrong = 0;
    for (int i = 0; i < ROOM; i++)
        wrong += bytes[i] != byte_of(size, i);
    free(bytes);
    return wrong;
}

/* A buffer that holds the message of this size, then zeros. */
static char *message(int size)
{
    char *bytes = host_memory(ROOM);
    for (int i = 0; i < size; i++)
        bytes[i] = byte_of(size, i);
    char *device = upload(bytes, ROOM);
    free(bytes);
    return device;
}

static void send_message(int size, int to, int tag)
{
    char *buffer = message(size);
    MPI_Send(buffer, size, MPI_CHAR, to, tag, MPI_COMM_WORLD);
    CHECK(cudaFree(buffer));
}

int main(int argc, char **argv)
{
    static const int sizes[] = {10000, 10240, 10241, 65537, 262145, 1048577, 2500000};
    int rank = 0;
    int ranks = 0;
    example_start(&argc, &argv, &rank, &ranks);
    if (ranks != 2) {
        fprintf(stderr, "run this on two ranks\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
        exit(2);
    }

    int wrong = 0;
    char *posted = message(0);
    MPI_Request request;
    MPI_Irecv(posted, ROOM, MPI_CHAR, 1 - rank, POSTED_TAG, MPI_COMM_WORLD, &request);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        if (rank == 0) {
            send_message(sizes[i], 1, 0);
        } else {
            char *buffer = message(0);
            MPI_Recv(buffer, ROOM, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            wrong += count_wrong(buffer, sizes[i]);
            CHECK(cudaFree(buffer));
        }
    }
    wrong += count_wrong(posted, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    send_message(20000, 1 - rank, POSTED_TAG);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    wrong += count_wrong(posted, 20000);
    CHECK(cudaFree(posted));
    return example_finish(wrong);
}
