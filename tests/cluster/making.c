/* Communicators that have no parent, on 16 ranks and two nodes. Open MPI searches a group for each
 * rank that it is asked to translate, so translating them all would be quadratic.
 */
#include "../faults/counting.h"
#include "../support/harness.h"

static MPI_Comm merge_halves(void)
{
    MPI_Comm half, between, merged;
    MPI_Comm_split(MPI_COMM_WORLD, test_rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - test_rank % 2, 0, &between);
    long long before = host_translation_count();
    MPI_Intercomm_merge(between, test_rank % 2, &merged);
    MPI_Comm_free(&between);
    MPI_Comm_dup(merged, &between);
    EXPECT_EQ(host_translation_count() - before, 2 * 4);
    MPI_Comm_free(&half);
    MPI_Comm_free(&merged);
    return between;
}

static void a_merged_communicator_asks_about_two_ranks_in_each_of_four_rounds(void)
{
    if (test_skip_if_bare())
        return;
    MPI_Comm comm = merge_halves();
    struct buffer buffer = buffer_new(MEM_DEVICE, 64 * KIB);
    if (test_rank == 0)
        buffer_fill(&buffer, 1);
    MPI_Bcast(buffer.data, (int)buffer.size, MPI_BYTE, 0, comm);
    EXPECT_PATTERN(&buffer, 1, buffer.size);
    EXPECT_EQ(test_counter("transfers.whole"), 0);
    buffer_free(&buffer);
    MPI_Comm_free(&comm);
}

TEST_MAIN(TEST_CASE(a_merged_communicator_asks_about_two_ranks_in_each_of_four_rounds))
