/* Known traffic for the report, the watchdog and NVTX to describe; and gpumpi.h. */
#include <string.h>

#include "../support/harness.h"
#include "gpumpi.h"

/* The library is preloaded. */
#pragma weak gpumpi_version
#pragma weak gpumpi_memory_kind
#pragma weak gpumpi_warm_up

static void exchange(size_t bytes)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, bytes);
    if (test_rank == 0) {
        buffer_fill(&buffer, 1);
        MPI_Send(buffer.data, (int)bytes, MPI_BYTE, 1, 7, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer.data, (int)bytes, MPI_BYTE, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT_PATTERN(&buffer, 1, bytes);
    }
    buffer_free(&buffer);
}

static void three_messages_of_100_bytes(void)
{
    for (int round = 0; round < 3; round++)
        exchange(100);
}

static void large_messages(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 8 * MIB);
    for (int round = 0; round < 4; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (test_rank == 0)
            MPI_Send(buffer.data, 2 * MIB, MPI_INT, 1, 7, MPI_COMM_WORLD);
        else
            MPI_Recv(buffer.data, 2 * MIB, MPI_INT, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    buffer_free(&buffer);
}

static void two_requests_tested_and_awaited(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int value = 0, done = 0;
    if (test_rank == 1) {
        test_sleep(0.4);
        MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Irecv(&value, 1, MPI_INT, test_rank == 0 ? 1 : MPI_PROC_NULL, 0, MPI_COMM_WORLD, requests);
    MPI_Ibarrier(MPI_COMM_WORLD, &requests[1]);
    MPI_Testall(2, requests, &done, statuses);
    MPI_Waitall(2, requests, statuses);
}

static void requests_on_the_device(void)
{
    MPI_Request request;
    MPI_Status status;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    struct buffer array = buffer_from(MEM_DEVICE, &request, sizeof(MPI_Request));
    MPI_Waitall(1, array.data, &status);
    buffer_free(&array);
}

static void late_sender(void)
{
    if (test_rank == 0)
        test_sleep(1);
    exchange(100);
}

static void late_receiver(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 8 * MIB);
    MPI_Request request;
    if (test_rank == 0) {
        MPI_Isend(buffer.data, 2 * MIB, MPI_INT, 1, 9, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        test_sleep(1);
        MPI_Recv(buffer.data, 2 * MIB, MPI_INT, 0, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    buffer_free(&buffer);
}

static void busy_default_stream(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 8);
    stream_delay(cudaStreamLegacy, 0.3);
    MPI_Allreduce(MPI_IN_PLACE, buffer.data, 8, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
    buffer_free(&buffer);
}

static void version_has_three_numbers(void)
{
    const char *version = gpumpi_version();
    EXPECT_EQ(strspn(version, "0123456789."), strlen(version));
    EXPECT(strchr(version, '.') != strrchr(version, '.'));
}

static void each_memory_has_its_kind(void)
{
    static const enum gpumpi_memory expected[MEM_KINDS] = {
        [MEM_HOST] = GPUMPI_MEMORY_HOST,   [MEM_DEVICE] = GPUMPI_MEMORY_DEVICE,
        [MEM_PINNED] = GPUMPI_MEMORY_HOST, [MEM_MANAGED] = GPUMPI_MEMORY_MANAGED,
        [MEM_POOL] = GPUMPI_MEMORY_DEVICE, [MEM_VMM] = GPUMPI_MEMORY_DEVICE};
    for (enum mem_kind kind = 0; kind < MEM_KINDS; kind++) {
        test_context("%s", mem_kind_name(kind));
        struct buffer buffer = buffer_new(kind, 64);
        EXPECT_EQ(gpumpi_memory_kind(buffer.data), expected[kind]);
        buffer_free(&buffer);
    }
}

static void first_small_message_pins_nothing_after_warm_up(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 8);
    EXPECT_EQ(gpumpi_warm_up(&buffer, 8), -1);
    EXPECT_EQ(gpumpi_warm_up(buffer.data, SIZE_MAX), -1);
    EXPECT_EQ(test_counter("held.pinned"), 0);
    EXPECT_EQ(gpumpi_warm_up(buffer.data, 100), 0);
    unsigned long long pinned = test_counter("held.pinned");
    EXPECT(pinned >= 100);
    exchange(100);
    EXPECT_EQ(test_counter("held.pinned"), pinned);
    buffer_free(&buffer);
}

TEST_MAIN(TEST_CASE(version_has_three_numbers), TEST_CASE(each_memory_has_its_kind),
          TEST_CASE(first_small_message_pins_nothing_after_warm_up),
          TEST_CASE_BY_NAME(three_messages_of_100_bytes), TEST_CASE_BY_NAME(late_sender),
          TEST_CASE_BY_NAME(late_receiver), TEST_CASE_BY_NAME(busy_default_stream),
          TEST_CASE_BY_NAME(large_messages), TEST_CASE_BY_NAME(two_requests_tested_and_awaited),
          TEST_CASE_BY_NAME(requests_on_the_device))
