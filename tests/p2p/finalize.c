/* MPI_Finalize with payloads left over, late ranks, and callbacks that move device data. Each run
 * names its cases, and the last of them ends inside MPI_Finalize. */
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

/* One message of each variant. One side frees its requests and finalises; the other comes late. */
static struct {
    struct variant variant;
    struct buffer buffer;
} messages[20];
static int message_count;

static void add_message(const struct variant *variant)
{
    messages[message_count].variant = *variant;
    messages[message_count++].buffer = variant_buffer(variant, 0);
}

/* The last is for device memory, so that no receiver finalises before the others have come. */
static int move_messages_late(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)value, (void)extra;
    test_sleep(2.5);
    for (int tag = message_count - 1; tag >= 0; tag--) {
        if (test_rank == SENDER)
            MPI_Send(BYTES(messages[tag].buffer), RECEIVER, tag, WORLD);
        else
            MPI_Recv(BYTES(messages[tag].buffer), SENDER, tag, WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_SUCCESS;
}

static void free_requests_on(int early_rank, int source)
{
    each_variant(add_message);
    if (test_rank != early_rank) {
        on_delete(MPI_COMM_SELF, move_messages_late);
        return;
    }
    for (int tag = 0; tag < message_count; tag++) {
        MPI_Request request;
        if (test_rank == SENDER)
            MPI_Isend(BYTES(messages[tag].buffer), RECEIVER, tag, WORLD, &request);
        else
            MPI_Irecv(BYTES(messages[tag].buffer), source, tag, WORLD, &request);
        MPI_Request_free(&request);
    }
}

static bool messages_have_arrived(void)
{
    bool right = true;
    for (int tag = 0; tag < message_count; tag++) {
        const struct variant *variant = &messages[tag].variant;
        test_context("message %d", tag);
        right &= EXPECT_PATTERN(&messages[tag].buffer, variant->seed, variant->size);
    }
    return right;
}

static void freed_sends_reach_a_late_receiver(void)
{
    free_requests_on(SENDER, SENDER);
}

/* The hosts themselves can lose a message that comes after its receiver has called MPI_Finalize. */
static void freed_receives_wait_for_a_late_sender(void)
{
    if (!test_skip_if_bare())
        free_requests_on(RECEIVER, SENDER);
}

static void freed_receives_wait_for_any_late_sender(void)
{
    if (!test_skip_if_bare())
        free_requests_on(RECEIVER, MPI_ANY_SOURCE);
}

static void exchange_large_messages(void)
{
    exchange_on_the_device(WORLD, 0, NULL, NULL);
}

static void freed_receives_that_nothing_matches_are_left(void)
{
    static struct buffer buffer;
    MPI_Request request;
    buffer = buffer_new(MEM_DEVICE, LARGE);
    MPI_Irecv(BYTES(buffer), 1 - test_rank, TAG, WORLD, &request);
    MPI_Request_free(&request);
}

static void freed_sends_that_nothing_matches_are_left(void)
{
    static struct buffer buffer;
    MPI_Request request;
    if (test_mpi_is("MPICH 5")) {
        test_skip("the host MPI treats an unreceived message as fatal in MPI_Finalize");
        return;
    }
    buffer = buffer_new(MEM_DEVICE, LARGE);
    MPI_Isend(BYTES(buffer), 1 - test_rank, TAG + 1, WORLD, &request);
    MPI_Request_free(&request);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        TEST_CASE_BY_NAME(callback_of_the_world_moves_device_data),
        TEST_CASE_BY_NAME(rank_without_device_data_is_not_waited_for),
        TEST_CASE_BY_NAME(buffered_sends_outlive_their_sender),
        TEST_CASE_BY_NAME(exchange_large_messages),
        TEST_CASE_BY_NAME(freed_sends_reach_a_late_receiver),
        TEST_CASE_BY_NAME(freed_receives_wait_for_a_late_sender),
        TEST_CASE_BY_NAME(freed_receives_wait_for_any_late_sender),
        TEST_CASE_BY_NAME(freed_receives_that_nothing_matches_are_left),
        TEST_CASE_BY_NAME(freed_sends_that_nothing_matches_are_left)};
    int status = test_main(argc, argv, MPI_THREAD_SINGLE, cases, LENGTH(cases));
    return messages_have_arrived() ? status : 1;
}
