/* Unusual, ignored and invalid arguments. */
#include <sys/mman.h>

#include "trial.h"

static void sparse_displacements_cost_only_their_bytes(void)
{
    if (test_skip_if_bare())
        return;
    int counts[MAX_RANKS], displs[MAX_RANKS];
    for (int rank = 0; rank < test_ranks; rank++) {
        counts[rank] = 1;
        displs[rank] = rank * (int)MIB;
    }
    struct buffer all = buffer_new(MEM_DEVICE, test_ranks * MIB * sizeof(int));
    unsigned long long before = test_counter("bytes.whole");
    MPI_Allgatherv(&test_rank, 1, MPI_INT, all.data, counts, displs, MPI_INT, MPI_COMM_WORLD);
    EXPECT_EQ(test_counter("bytes.whole") - before, test_ranks * sizeof(int));
    for (int rank = 0; rank < test_ranks; rank++)
        EXPECT_BYTES(&all, rank * MIB * sizeof(int), &rank, sizeof rank);
    buffer_free(&all);
}

static void blocks_may_lie_in_different_allocations(void)
{
    struct buffer blocks[MAX_RANKS];
    int ones[MAX_RANKS], zeros[MAX_RANKS] = {0}, displs[MAX_RANKS], values[MAX_RANKS];
    MPI_Datatype ints[MAX_RANKS], types[MAX_RANKS];
    for (int rank = 0; rank < test_ranks; rank++) {
        MPI_Aint address;
        blocks[rank] = buffer_new(rank % 2 ? MEM_DEVICE : MEM_HOST, sizeof(int));
        MPI_Get_address(blocks[rank].data, &address);
        MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &types[rank]);
        MPI_Type_commit(&types[rank]);
        ones[rank] = 1;
        ints[rank] = MPI_INT;
        displs[rank] = rank * (int)sizeof(int);
        values[rank] = 10 * test_rank + rank;
    }
    MPI_Alltoallw(values, ones, displs, ints, MPI_BOTTOM, ones, zeros, types, MPI_COMM_WORLD);
    for (int rank = 0; rank < test_ranks; rank++) {
        int expected = 10 * rank + test_rank;
        EXPECT_CONTENTS(&blocks[rank], &expected);
        MPI_Type_free(&types[rank]);
        buffer_free(&blocks[rank]);
    }
}

static void ignored_arguments_are_never_followed(void)
{
    int counts[MAX_RANKS], displs[MAX_RANKS], expected[MAX_RANKS];
    for (int rank = 0; rank < test_ranks; rank++) {
        counts[rank] = 1;
        displs[rank] = expected[rank] = rank;
    }
    struct buffer mine = buffer_from(MEM_DEVICE, &test_rank, sizeof(int));
    struct buffer all = buffer_new(MEM_DEVICE, test_ranks * sizeof(int));
    void *wild = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool root = test_rank == 0;
    MPI_Gatherv(mine.data, 1, MPI_INT, root ? all.data : wild, root ? counts : wild,
                root ? displs : wild, root ? MPI_INT : MPI_DATATYPE_NULL, 0, MPI_COMM_WORLD);
    if (root)
        EXPECT_CONTENTS(&all, expected);
    EXPECT_EQ(MPI_Allreduce(NULL, NULL, 0, MPI_INT, MPI_SUM, MPI_COMM_WORLD), MPI_SUCCESS);
    EXPECT_EQ(MPI_Alltoall(NULL, 0, MPI_INT, NULL, 0, MPI_INT, MPI_COMM_WORLD), MPI_SUCCESS);
    munmap(wild, 1);
    buffer_free(&mine);
    buffer_free(&all);
}

/* Makes the same invalid call on every rank. */
static int call_wrongly(int fault, void *send, void *recv, const int *negative, MPI_Comm comm)
{
    int zeros[MAX_RANKS] = {0}, ones[MAX_RANKS];
    for (int rank = 0; rank < MAX_RANKS; rank++)
        ones[rank] = 1;
    switch (fault) {
    case 0:
        return MPI_Bcast(recv, LARGE_INTS, MPI_INT, test_ranks, comm);
    case 1:
        return MPI_Reduce(send, recv, LARGE_INTS, MPI_INT, MPI_SUM, -7, comm);
    case 2:
        return MPI_Bcast(recv, -1, MPI_INT, 0, comm);
    case 3:
        return MPI_Allreduce(send, recv, LARGE_INTS, MPI_FLOAT, MPI_BAND, comm);
    case 4:
        return MPI_Allreduce(send, recv, LARGE_INTS, MPI_INT, MPI_OP_NULL, comm);
    case 5:
        return MPI_Allreduce(recv, recv, LARGE_INTS, MPI_INT, MPI_SUM, comm);
    case 6:
        return MPI_Allgather(send, 1, MPI_INT, recv, 1, MPI_DATATYPE_NULL, comm);
    case 7:
        return MPI_Alltoallv(send, ones, zeros, MPI_INT, recv, negative, zeros, MPI_INT, comm);
    case 8:
        return MPI_Reduce_scatter(send, recv, negative, MPI_INT, MPI_SUM, comm);
    default:
        return MPI_Allreduce(send, recv, 1, MPI_INT, MPI_SUM, MPI_COMM_NULL);
    }
}

static void invalid_calls_fail_as_on_the_host_and_write_nothing(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    int negative[MAX_RANKS] = {1, -1, 1, 1, 1, 1, 1, 1};
    for (int fault = 0; fault < 10; fault++) {
        test_context("fault %d", fault);
        int classes[2];
        for (enum mem_kind kind = MEM_HOST; kind <= MEM_DEVICE; kind++) {
            struct buffer send = buffer_new(kind, LARGE_INTS * sizeof(int));
            struct buffer recv = buffer_new(kind, send.size);
            struct buffer counts = buffer_from(kind, negative, sizeof negative);
            buffer_fill(&send, 1);
            classes[kind] = test_error_class(
                call_wrongly(fault, send.data, recv.data, counts.data, MPI_COMM_WORLD));
            EXPECT_BLANK(&recv);
            buffer_free(&send);
            buffer_free(&recv);
            buffer_free(&counts);
        }
        EXPECT(classes[MEM_HOST] != MPI_SUCCESS);
        EXPECT_EQ(classes[MEM_DEVICE], classes[MEM_HOST]);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    struct trial trial = trial_large(ALLREDUCE, MEM_DEVICE);
    trial_run(&trial);
}

TEST_MAIN(TEST_CASE(sparse_displacements_cost_only_their_bytes),
          TEST_CASE(blocks_may_lie_in_different_allocations),
          TEST_CASE(ignored_arguments_are_never_followed),
          TEST_CASE(invalid_calls_fail_as_on_the_host_and_write_nothing))
