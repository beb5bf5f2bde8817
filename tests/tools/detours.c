/* Large transfers, again and again, for the report to advise on. TEST_BUFFERS changes the buffers:
 * `pool` and `managed` give that memory, and `mixed` gives rank 1 host memory. */
#include <stdlib.h>
#include <string.h>

#include "../support/harness.h"

#define WORLD MPI_COMM_WORLD

enum {
    ROUNDS = 6,
    INTS = 1 << 20
};

static struct buffer large_buffer(void)
{
    const char *chosen = getenv("TEST_BUFFERS");
    enum mem_kind kind = MEM_DEVICE;
    if (chosen && strcmp(chosen, "mixed") == 0)
        kind = test_rank == 1 ? MEM_HOST : MEM_DEVICE;
    else if (chosen)
        kind = strcmp(chosen, "pool") == 0 ? MEM_POOL : MEM_MANAGED;
    return buffer_new(kind, INTS * sizeof(int));
}

static void repeat(void (*call)(void *data))
{
    struct buffer buffer = large_buffer();
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(WORLD);
        call(buffer.data);
    }
    MPI_Barrier(WORLD);
    buffer_free(&buffer);
}

/* A send spills for a late receiver only while it is waited for, so here that comes last. */
static void send_once(void *data)
{
    MPI_Request send, receipt;
    if (test_rank == 0) {
        MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &receipt);
        MPI_Isend(data, INTS, MPI_INT, 1, 0, WORLD, &send);
        MPI_Wait(&receipt, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(data, INTS, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    }
}

static void messages(void)
{
    repeat(send_once);
}

static void allreduce_once(void *data)
{
    MPI_Allreduce(MPI_IN_PLACE, data, INTS, MPI_INT, MPI_MAX, WORLD);
}

static void allreduces(void)
{
    repeat(allreduce_once);
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void keep_left(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    memcpy(inout, in, (size_t)*count * sizeof(int));
}

static void reduce_by_own_operation(void *data)
{
    MPI_Op operation;
    MPI_Op_create(keep_left, 0, &operation);
    MPI_Allreduce(MPI_IN_PLACE, data, INTS, MPI_INT, operation, WORLD);
    MPI_Op_free(&operation);
}

static void own_operation(void)
{
    repeat(reduce_by_own_operation);
}

static void broadcast_between_groups(void *data)
{
    MPI_Comm between;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 1 - test_rank, 0, &between);
    MPI_Bcast(data, INTS, MPI_INT, test_rank == 0 ? MPI_ROOT : 0, between);
    MPI_Comm_free(&between);
}

static void intercommunicator(void)
{
    repeat(broadcast_between_groups);
}

static void window(void)
{
    struct buffer exposed = large_buffer(), origin = large_buffer();
    MPI_Win win;
    MPI_Win_create(exposed.data, (MPI_Aint)exposed.size, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(origin.data, INTS, MPI_INT, 1 - test_rank, 0, INTS, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    buffer_free(&origin);
    buffer_free(&exposed);
}

static void collective_write(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 16 * MIB);
    MPI_File file;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 0, buffer.data, test_rank ? 0 : 16 * MIB, MPI_BYTE,
                          MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    buffer_free(&buffer);
}

static void two_buffers_in_turn(void)
{
    struct buffer buffers[] = {large_buffer(), large_buffer()};
    for (int round = 0; round < 2 * ROUNDS; round++) {
        MPI_Barrier(WORLD);
        send_once(buffers[round / ROUNDS].data);
    }
    buffer_free(&buffers[0]);
    buffer_free(&buffers[1]);
}

TEST_MAIN(TEST_CASE(messages), TEST_CASE(allreduces), TEST_CASE(own_operation),
          TEST_CASE(intercommunicator), TEST_CASE(window), TEST_CASE(collective_write),
          TEST_CASE(two_buffers_in_turn))
