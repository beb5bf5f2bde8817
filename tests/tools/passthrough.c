/* Which buffers reach the host MPI untouched. It is linked with fake_backend.c. */
#include <stdlib.h>
#include <string.h>

#include "../support/harness.h"

enum {
    BLOCK = 512,
    BYTES = 2 << 20 /* large enough that gpumpi's own routes would send an offer */
};

static unsigned long long passed(void)
{
    return test_counter("transfers.passthrough");
}

/* Rank 0 sends contiguous bytes of one kind of memory, and rank 1 receives blocks `stride` apart in
 * device memory. Returns whether this rank's buffer was passed through. */
static bool message_is_passed(enum mem_kind sent_from, int stride)
{
    unsigned long long before = passed();
    struct buffer buffer = test_rank == 0 ? buffer_new(sent_from, BYTES)
                                          : buffer_new(MEM_DEVICE, (size_t)BYTES * (size_t)stride);
    if (test_rank == 0) {
        buffer_fill(&buffer, 3);
        MPI_Send(buffer.data, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Datatype type;
        MPI_Type_vector(BYTES / BLOCK, BLOCK, BLOCK * stride, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        MPI_Recv(buffer.data, 1, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Type_free(&type);
        char *expected = memset(test_alloc(buffer.size), BUFFER_BLANK, buffer.size);
        for (size_t offset = 0; offset < BYTES; offset += BLOCK)
            pattern_write(expected + offset * (size_t)stride, 3, offset, BLOCK);
        EXPECT_CONTENTS(&buffer, expected);
        free(expected);
    }
    buffer_free(&buffer);
    return passed() > before;
}

static bool sum_is_passed(void)
{
    unsigned long long before = passed();
    struct buffer buffer = buffer_from(MEM_DEVICE, &(int){21}, sizeof(int));
    MPI_Allreduce(MPI_IN_PLACE, buffer.data, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT_CONTENTS(&buffer, &(int){42});
    buffer_free(&buffer);
    return passed() > before;
}

static void nothing_is_passed(void)
{
    EXPECT(!message_is_passed(MEM_DEVICE, 1));
    EXPECT(!sum_is_passed());
}

/* Where only the receiver is passed through, an offer would be taken for the data. */
static void only_plain_messages_are_passed(void)
{
    EXPECT(message_is_passed(MEM_DEVICE, 1));
    EXPECT_EQ(message_is_passed(MEM_DEVICE, 2), test_rank == 0);
    EXPECT_EQ(message_is_passed(MEM_POOL, 1), test_rank == 1);
    EXPECT_EQ(message_is_passed(MEM_MANAGED, 1), test_rank == 1);
    EXPECT(!sum_is_passed());
}

static void each_start_follows_default_stream_work(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 4);
    unsigned long long before = passed();
    MPI_Request request = MPI_REQUEST_NULL;
    if (test_rank == 0)
        MPI_Send_init(buffer.data, 4, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    for (int round = 0; round < 3; round++) {
        char letter = "abc"[round];
        if (test_rank == 0) {
            stream_delay(cudaStreamLegacy, 0.03);
            CUDA_OK(cudaMemsetAsync(buffer.data, letter, 4, cudaStreamLegacy));
            MPI_Startall(1, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(buffer.data, 4, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        EXPECT_CONTENTS(&buffer, ((char[]){letter, letter, letter, letter}));
    }
    EXPECT(passed() > before);
    if (test_rank == 0)
        MPI_Request_free(&request);
    buffer_free(&buffer);
}

/* The backend aborts if it is not. */
static void buffers_context_is_current_during_the_call(void)
{
    int device = 0;
    CUDA_OK(cudaGetDeviceCount(&device));
    if (device < 2) {
        test_skip("needs two GPUs");
        return;
    }
    struct buffer buffer = buffer_from(MEM_DEVICE, test_rank ? "...." : "data", 4);
    CUDA_OK(cudaSetDevice(1));
    if (test_rank == 0)
        MPI_Send(buffer.data, 4, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(buffer.data, 4, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CUDA_OK(cudaGetDevice(&device));
    EXPECT_EQ(device, 1);
    CUDA_OK(cudaSetDevice(0));
    EXPECT_CONTENTS(&buffer, "data");
    buffer_free(&buffer);
}

static void all_but_reductions_are_passed(void)
{
    EXPECT(message_is_passed(MEM_POOL, 2));
    EXPECT(!sum_is_passed());
}

TEST_MAIN(TEST_CASE_BY_NAME(nothing_is_passed), TEST_CASE_BY_NAME(only_plain_messages_are_passed),
          TEST_CASE_BY_NAME(each_start_follows_default_stream_work),
          TEST_CASE_BY_NAME(buffers_context_is_current_during_the_call),
          TEST_CASE_BY_NAME(all_but_reductions_are_passed))
