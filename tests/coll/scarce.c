/* Collectives in which rank 1 has run out of address space, or of heap. Each case needs a job of
 * its own, since gpumpi keeps the memory that earlier calls took.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../support/harness.h"

/* Leaves enough for the host MPI's records, and too little for any of gpumpi's pools to grow. */
static void confine(void)
{
    struct buffer small = buffer_new(MEM_DEVICE, 8);
    char pages[64] = "";
    struct rlimit limit;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Allreduce(MPI_IN_PLACE, small.data, 8, MPI_BYTE, MPI_BAND, MPI_COMM_WORLD);
    buffer_free(&small);
    FILE *usage = fopen("/proc/self/statm", "r");
    EXPECT(usage && fgets(pages, sizeof pages, usage) && fclose(usage) == 0);
    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = strtoull(pages, NULL, 10) * getpagesize() + 3 * MIB / 2;
    if (test_rank == 1)
        EXPECT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
}

static void set_free(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = limit.rlim_max;
    EXPECT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
}

static void expect_reserve_was_used(void)
{
    EXPECT_EQ(test_counter("fallbacks.host_memory") > 0, test_rank == 1);
}

/* The first is staged whole. Across nodes, the others go in chunks. */
static void broadcasts_finish_without_address_space(void)
{
    const int sizes[] = {7 * MIB, 20 * MIB, 20 * MIB},
              count = test_shares_node(0) && test_shares_node(1) ? 1 : 3;
    struct buffer buffers[LENGTH(sizes)];
    for (int i = 0; i < count; i++) {
        buffers[i] = buffer_new(test_rank == 1 ? MEM_DEVICE : MEM_HOST, sizes[i]);
        if (test_rank == 0)
            buffer_fill(&buffers[i], i);
    }
    confine();
    for (int i = 0; i < count; i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        EXPECT_EQ(
            i == 2 ? MPI_Bcast(buffers[i].data, sizes[i], MPI_BYTE, 0, MPI_COMM_WORLD)
                   : MPI_Ibcast(buffers[i].data, sizes[i], MPI_BYTE, 0, MPI_COMM_WORLD, &request),
            MPI_SUCCESS);
        EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    }
    set_free();
    for (int i = 0; i < count; i++) {
        EXPECT_PATTERN(&buffers[i], i, sizes[i]);
        buffer_free(&buffers[i]);
    }
    expect_reserve_was_used();
}

static void long_blocks_arrive_without_address_space(void)
{
    const int length = 20 * MIB, counts[] = {test_rank * length, (1 - test_rank) * length};
    const int displs[] = {0, 0};
    struct buffer send = buffer_new(MEM_DEVICE, length), recv = buffer_new(MEM_DEVICE, length);
    buffer_fill(&send, test_rank);
    confine();
    EXPECT_EQ(MPI_Alltoallv(send.data, counts, displs, MPI_BYTE, recv.data, counts, displs,
                            MPI_BYTE, MPI_COMM_WORLD),
              MPI_SUCCESS);
    set_free();
    EXPECT_PATTERN(&recv, 1 - test_rank, length);
    buffer_free(&send);
    buffer_free(&recv);
    expect_reserve_was_used();
}

/* For faults/scarcity.c. */
static void fail_next_allocation(void)
{
    if (test_rank == 1)
        setenv("TEST_FAIL_ALLOCATION", "1", true);
}

/* What fails is the record of the type, by which the rank would find its device buffer. */
static void a_type_that_could_not_be_recorded_is_tried_again(void)
{
    MPI_Datatype byte;
    MPI_Type_contiguous(1, MPI_BYTE, &byte);
    MPI_Type_commit(&byte);
    struct buffer all = buffer_new(test_rank == 1 ? MEM_DEVICE : MEM_HOST, 100);
    const int counts[] = {60, 40}, displs[] = {0, 60};
    char own[100];
    pattern_write(own, 5, displs[test_rank], counts[test_rank]);
    fail_next_allocation();
    MPI_Gatherv(own, counts[test_rank], MPI_BYTE, all.data, counts, displs, byte, 1,
                MPI_COMM_WORLD);
    EXPECT_PATTERN(&all, 5, test_rank == 1 ? sizeof own : 0);
    buffer_free(&all);
    MPI_Type_free(&byte);
}

/* GPUMPI_CHUNK_SIZE is 64M, so the call is one image. Rank 2 is alone on its node. */
static void ranks_that_have_agreed_all_fail_if_one_has_no_memory(void)
{
    struct buffer buffer = buffer_new(test_rank == 2 ? MEM_HOST : MEM_DEVICE, 40 * MIB);
    int one = 1;
    confine();
    EXPECT_CLASS(MPI_Bcast(buffer.data, (int)buffer.size, MPI_BYTE, 0, MPI_COMM_WORLD),
                 test_rank == 1 ? MPI_ERR_NO_MEM : MPI_ERR_OTHER);
    set_free();
    MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT_EQ(one, test_ranks);
    buffer_free(&buffer);
}

/* GPUMPI_CHUNK_SIZE is 16M, so a head is 12 MiB, which the reserve has no room for. */
static void a_rank_without_memory_for_one_chunk_ends_the_job(void)
{
    const int counts[] = {20 * MIB, 0}, displs[] = {0, 0};
    struct buffer buffer = buffer_new(test_rank == 1 ? MEM_DEVICE : MEM_HOST, counts[0]);
    confine();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Gatherv(test_rank == 1 ? MPI_IN_PLACE : buffer.data, counts[test_rank], MPI_BYTE,
                buffer.data, counts, displs, MPI_BYTE, 1, MPI_COMM_WORLD);
    FAIL("the call has returned");
}

TEST_MAIN(TEST_CASE_BY_NAME(a_rank_without_memory_for_one_chunk_ends_the_job),
          TEST_CASE_BY_NAME(broadcasts_finish_without_address_space),
          TEST_CASE_BY_NAME(long_blocks_arrive_without_address_space),
          TEST_CASE_BY_NAME(a_type_that_could_not_be_recorded_is_tried_again),
          TEST_CASE_BY_NAME(ranks_that_have_agreed_all_fail_if_one_has_no_memory))
