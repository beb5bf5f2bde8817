/* MPI_Finalize with payloads left over, late ranks, and callbacks that move device data. Each run
 * names one case, whose last part runs inside MPI_Finalize. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "variant.h"

static void on_delete(MPI_Comm comm, MPI_Comm_delete_attr_function *callback)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, callback, &key, NULL);
    MPI_Comm_set_attr(comm, key, NULL);
}

static int exchange_on_the_device(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)key, (void)value, (void)extra;
    int peer = 1 - test_rank;
    struct buffer out = patterned(MEM_DEVICE, LARGE, test_rank);
    struct buffer in = buffer_new(MEM_DEVICE, LARGE);
    MPI_Sendrecv(BYTES(out), peer, TAG, BYTES(in), peer, TAG, comm, MPI_STATUS_IGNORE);
    if (EXPECT_PATTERN(&in, peer, LARGE))
        puts("the callback has its data");
    buffer_free(&out);
    buffer_free(&in);
    return MPI_SUCCESS;
}

static void callback_of_the_world_moves_device_data(void)
{
    on_delete(WORLD, exchange_on_the_device);
}

/* gpumpi unpins its memory once it has finished waiting for other ranks. */
static void *announce_the_unpinning(void *unused)
{
    while (test_counter("held.pinned") > 0)
        test_sleep(1e-3);
    FILE *file = fopen("unpinned", "w");
    EXPECT(file && fclose(file) == 0);
    return unused;
}

static int await_the_unpinning(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)value, (void)extra;
    for (int naps = 0; access("unpinned", F_OK) != 0 && EXPECT(naps < 10000); naps++)
        test_sleep(1e-3);
    return MPI_SUCCESS;
}

static void rank_without_device_data_is_not_waited_for(void)
{
    pthread_t watcher;
    if (test_skip_if_bare())
        return;
    if (test_rank > RECEIVER) {
        on_delete(MPI_COMM_SELF, await_the_unpinning);
        return;
    }
    transfer_device(LARGE);
    transfer_device(SMALL);
    if (test_rank == SENDER && EXPECT(test_counter("held.pinned") > 0) &&
        EXPECT_EQ(pthread_create(&watcher, NULL, announce_the_unpinning, NULL), 0))
        pthread_detach(watcher);
}

static const struct variant late = {9 * MIB, MEM_DEVICE, MEM_DEVICE, 3};

static int receive_late(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)value, (void)extra;
    struct buffer buffer = variant_buffer(&late, 0);
    test_sleep(0.2);
    MPI_Recv(BYTES(buffer), SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
    FINISH(&buffer, &late);
    return MPI_SUCCESS;
}

/* Nobody ever receives the second, which MPICH 5.0.2 itself treats as fatal in MPI_Finalize. */
static void buffered_sends_outlive_their_sender(void)
{
    static char room[20 * MIB];
    if (test_rank == RECEIVER) {
        on_delete(MPI_COMM_SELF, receive_late);
        return;
    }
    struct buffer buffer = variant_buffer(&late, 0);
    MPI_Buffer_attach(room, sizeof room);
    MPI_Bsend(BYTES(buffer), RECEIVER, TAG, WORLD);
    if (!test_is_bare() && !test_mpi_is("MPICH 5"))
        MPI_Bsend(BYTES(buffer), RECEIVER, TAG + 1, WORLD);
    buffer_free(&buffer);
}

TEST_MAIN(TEST_CASE_BY_NAME(callback_of_the_world_moves_device_data),
          TEST_CASE_BY_NAME(rank_without_device_data_is_not_waited_for),
          TEST_CASE_BY_NAME(buffered_sends_outlive_their_sender))
