/* Allocations come and go while peers keep mappings of them. The runs limit mappings to 16 MiB. */
#include "exchange.h"

#define MAPPING_LIMIT (16 * MIB)

static void address_allocated_again_carries_new_data(void)
{
    for (int round = 0; round < 4; round++) {
        struct buffer buffer = buffer_new(MEM_DEVICE, LARGE);
        expect_whole_arrives(&buffer, (uint64_t)round);
        buffer_free(&buffer);
    }
}

/* Rank 1's GPU is busy, so it cannot close its mappings of what rank 0 has freed. */
static void mapping_that_is_left_open_does_not_serve_the_next_allocation(void)
{
    enum {
        USES = 5 /* An allocation is mapped from its third. */
    };
    cudaStream_t stream = NULL;
    struct buffer own = buffer_new(MEM_DEVICE, 2 * MIB);
    CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    struct hold *hold = NULL;
    for (int round = 0; round < 3; round++) {
        struct buffer buffer = test_rank ? own : buffer_new(MEM_DEVICE, own.size);
        for (int use = 0; use < USES; use++)
            send_one(&buffer, (uint64_t)round * USES + (uint64_t)use);
        if (test_rank == 1 && round == 0)
            hold = stream_hold(stream, 20);
        MPI_Barrier(MPI_COMM_WORLD);
        if (test_rank == 0)
            buffer_free(&buffer);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (hold) {
        EXPECT(test_counter("held.mapped") >= 3 * own.size);
        EXPECT(stream_release(hold));
    }
    CUDA_OK(cudaStreamDestroy(stream));
    buffer_free(&own);
}

static void memory_levels_off_in_a_loop_of_allocate_bcast_free(void)
{
    unsigned long long device = 0;
    unsigned long long pinned = 0;
    for (int round = 0; round < 12; round++) {
        struct buffer buffer = buffer_new(MEM_DEVICE, LARGE);
        if (test_rank == 0)
            buffer_fill(&buffer, (uint64_t)round);
        MPI_Bcast(buffer.data, LARGE, MPI_BYTE, 0, MPI_COMM_WORLD);
        EXPECT_PATTERN(&buffer, (uint64_t)round, LARGE);
        buffer_free(&buffer);
        if (round == 3) {
            device = test_counter("held.device");
            pinned = test_counter("held.pinned");
        }
    }
    EXPECT_EQ(test_counter("held.device"), device);
    EXPECT_EQ(test_counter("held.pinned"), pinned);
    EXPECT(test_counter("peak.mapped") <= MAPPING_LIMIT);
}

/* Together they exceed the limit, so each new mapping wants to evict one that is in use. */
static void concurrent_messages_survive_eviction(void)
{
    struct buffer buffers[5];
    MPI_Request requests[LENGTH(buffers)];
    MPI_Status statuses[LENGTH(buffers)];
    for (int i = 0; i < LENGTH(buffers); i++)
        buffers[i] = buffer_new(MEM_DEVICE, LARGE);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; test_rank == 0 && i < LENGTH(buffers); i++)
            buffer_fill(&buffers[i], 10 * (uint64_t)round + i);
        for (int i = 0; i < LENGTH(buffers); i++) {
            if (test_rank == 0)
                MPI_Isend(buffers[i].data, LARGE, MPI_BYTE, 1, i, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Irecv(buffers[i].data, LARGE, MPI_BYTE, 0, i, MPI_COMM_WORLD, &requests[i]);
        }
        MPI_Waitall(LENGTH(buffers), requests, statuses);
        for (int i = 0; i < LENGTH(buffers); i++)
            EXPECT_PATTERN(&buffers[i], 10 * (uint64_t)round + i, LARGE);
    }
    EXPECT(test_counter("peak.mapped") <= MAPPING_LIMIT);
    for (int i = 0; i < LENGTH(buffers); i++)
        buffer_free(&buffers[i]);
}

static void messages_arrive_where_handles_do_not_open(void)
{
    expect_traffic(MEM_DEVICE, MEM_DEVICE);
    expect_traffic(MEM_POOL, MEM_DEVICE);
    EXPECT_EQ(test_counter("bytes.ipc") + test_counter("bytes.relay"), 0);
}

TEST_MAIN(TEST_CASE(address_allocated_again_carries_new_data),
          TEST_CASE(memory_levels_off_in_a_loop_of_allocate_bcast_free),
          TEST_CASE(concurrent_messages_survive_eviction),
          TEST_CASE_BY_NAME(mapping_that_is_left_open_does_not_serve_the_next_allocation),
          TEST_CASE_BY_NAME(messages_arrive_where_handles_do_not_open))
