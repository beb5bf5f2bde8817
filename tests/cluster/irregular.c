/* The `v`, `w` and neighbourhood collectives where ranks have no vote. GPUMPI_CHUNK_SIZE is 16K. */
#include <dlfcn.h>
#include <stdlib.h>

#include "../coll/trial.h"

enum {
    INTS = 17002
};

static const enum collective varied[] = {GATHERV,   SCATTERV,  ALLGATHERV,
                                         ALLTOALLV, ALLTOALLW, REDUCE_SCATTER};

static struct trial on_device(enum collective collective, MPI_Comm comm)
{
    struct trial trial = trial_large(collective, MEM_DEVICE);
    trial.ints = INTS;
    trial.comm = comm;
    return trial;
}

static bool grew_anywhere(const char *counter, unsigned long long before)
{
    int grew = test_counter(counter) > before;
    MPI_Allreduce(MPI_IN_PLACE, &grew, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    return grew;
}

static void expect_chunks(const struct trial *trial, bool in_chunks)
{
    unsigned long long whole = test_counter("transfers.whole");
    unsigned long long chunked = test_counter("transfers.messages");
    if (!trial_run(trial))
        return;
    EXPECT_EQ(grew_anywhere("transfers.whole", whole), !in_chunks);
    EXPECT_EQ(grew_anywhere("transfers.messages", chunked), in_chunks);
}

static void run_varied(struct trial trial)
{
    for (int i = 0; i < LENGTH(varied); i++) {
        trial.collective = varied[i];
        trial.root = i % test_ranks;
        trial.send.gaps = trial.send.gaps && varied[i] != REDUCE_SCATTER;
        for (int in_place = 0; in_place < 2; in_place++) {
            trial.in_place = in_place;
            expect_chunks(&trial, true);
        }
    }
}

/* Must come first. Staged whole, the blocks would pin 16 MiB or so. Heads and pieces each take the
 * smallest slab, of 2 MiB. */
static void staging_memory_is_bounded(void)
{
    struct trial trial = on_device(ALLTOALLV, MPI_COMM_WORLD);
    trial.ints = 1 << 19;
    expect_chunks(&trial, true);
    EXPECT(test_counter("peak.pinned") < 5 * MIB);
}

static void every_form_goes_in_chunks(void)
{
    struct trial trial = on_device(GATHERV, MPI_COMM_WORLD);
    for (trial.form = 0; trial.form < FORMS; trial.form++)
        run_varied(trial);
}

static void ranks_may_differ_in_memory_and_gaps(void)
{
    struct trial trial = on_device(GATHERV, MPI_COMM_WORLD);
    trial.send.kind = test_rank % 2 ? MEM_HOST : MEM_DEVICE;
    trial.recv.kind = test_rank == 1 ? MEM_HOST : MEM_POOL;
    trial.counts = test_rank == 2 ? MEM_DEVICE : MEM_HOST;
    for (trial.form = 0; trial.form <= PERSISTENT; trial.form++) {
        trial.send.gaps = test_rank >= 2;
        trial.recv.gaps = test_rank == 0;
        run_varied(trial);
    }
}

static void run_among_neighbours(MPI_Comm comm)
{
    for (enum collective each = NEIGHBOR_ALLGATHER; each <= NEIGHBOR_ALLTOALLW; each++) {
        struct trial trial = on_device(each, comm);
        trial.recv.kind = test_rank == 1 ? MEM_HOST : MEM_DEVICE;
        trial.send.kind = test_rank == 2 ? MEM_HOST : MEM_DEVICE;
        for (trial.form = 0; trial.form <= PERSISTENT; trial.form++)
            expect_chunks(&trial, true);
    }
    MPI_Comm_free(&comm);
}

/* A line, a ring, and a graph in which each rank sends to all that follow it. */
static void neighbours_exchange_chunks(void)
{
    int ranks[MAX_RANKS], weights[MAX_RANKS];
    MPI_Comm comm;
    for (int periodic = 0; periodic < 2; periodic++) {
        MPI_Cart_create(MPI_COMM_WORLD, 1, &test_ranks, &periodic, false, &comm);
        run_among_neighbours(comm);
    }
    for (int rank = 0; rank < MAX_RANKS; rank++)
        ranks[rank] = weights[rank] = rank;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, test_rank, ranks, weights,
                                   test_ranks - test_rank - 1, ranks + test_rank + 1, weights,
                                   MPI_INFO_NULL, false, &comm);
    run_among_neighbours(comm);
}

static void a_large_call_after_many_small_ones_goes_in_chunks(void)
{
    struct trial large = on_device(GATHERV, MPI_COMM_WORLD), small = large;
    small.ints = 2;
    small.send.kind = small.recv.kind = MEM_HOST;
    MPI_Comm_dup(MPI_COMM_WORLD, &large.comm);
    small.comm = large.comm;
    for (int call = 0; call < 40; call++)
        trial_run(&small);
    expect_chunks(&large, true);
    MPI_Comm_free(&large.comm);
}

/* Erroneous, but hosts deliver the bytes and programs have come to rely on it. */
static void a_block_may_be_shorter_than_its_room(void)
{
    const int sent = 300 * KIB, room = 500 * KIB;
    int counts[MAX_RANKS], displs[MAX_RANKS];
    struct buffer send = buffer_new(MEM_DEVICE, sent);
    struct buffer recv = buffer_new(MEM_DEVICE, (size_t)room * test_ranks);
    char *expected = test_alloc(sent);
    for (int rank = 0; rank < test_ranks; rank++) {
        counts[rank] = rank ? room : sent;
        displs[rank] = rank * room;
    }
    buffer_fill(&send, test_rank);
    MPI_Gatherv(send.data, sent, MPI_BYTE, recv.data, counts, displs, MPI_BYTE, 0, MPI_COMM_WORLD);
    for (int rank = 0; test_rank == 0 && rank < test_ranks; rank++) {
        pattern_write(expected, rank, 0, sent);
        EXPECT_BYTES(&recv, displs[rank], expected, sent);
    }
    free(expected);
    buffer_free(&send);
    buffer_free(&recv);
}

static void long_doubles_are_reduced_in_chunks(void)
{
    const size_t count = MIB / sizeof(long double), bytes = MIB;
    long double *values = test_alloc(bytes);
    for (int blocking = 0; blocking < 2; blocking++) {
        for (size_t i = 0; i < count; i++)
            values[i] = 0.5L * i;
        struct buffer buffer = buffer_from(MEM_DEVICE, values, bytes);
        unsigned long long whole = test_counter("transfers.whole");
        unsigned long long named = test_counter("detours.operation");
        MPI_Request request = MPI_REQUEST_NULL;
        struct trial trial = {ALLREDUCE, blocking ? BLOCKING : NONBLOCKING, .comm = MPI_COMM_WORLD};
        struct argument in = {MPI_IN_PLACE, .type = MPI_LONG_DOUBLE};
        trial_invoke(&trial, &in, &(struct argument){buffer.data, (int)count, .type = in.type},
                     MPI_SUM, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        buffer_read(&buffer, 0, values, bytes);
        size_t wrong = 0;
        for (size_t i = 0; i < count; i++)
            wrong += values[i] != 0.5L * i * test_ranks;
        EXPECT_EQ(wrong, 0);
        EXPECT_EQ(test_counter("transfers.whole"), whole);
        EXPECT(test_counter("detours.operation") > named);
        buffer_free(&buffer);
    }
    free(values);
}

/* Rank 1's send buffer ends too soon. */
static void a_rank_that_cannot_give_its_blocks_tells_all(void)
{
    const int block = 3 * MIB;
    int counts[MAX_RANKS], displs[MAX_RANKS];
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int rank = 0; rank < test_ranks; rank++) {
        counts[rank] = block;
        displs[rank] = rank * block;
    }
    struct buffer recv = buffer_new(MEM_DEVICE, (size_t)test_ranks * block);
    struct buffer send = buffer_new(MEM_DEVICE, test_rank == 1 ? 16 : recv.size);
    EXPECT_CLASS(MPI_Alltoallv(send.data, counts, displs, MPI_BYTE, recv.data, counts, displs,
                               MPI_BYTE, comm),
                 test_rank == 1 ? MPI_ERR_BUFFER : MPI_ERR_OTHER);
    struct trial trial = on_device(ALLTOALLV, comm);
    expect_chunks(&trial, true);
    buffer_free(&send);
    buffer_free(&recv);
    MPI_Comm_free(&comm);
}

/* Each of the first 128 takes a private communicator. */
static void the_report_names_one_persistent_request_too_many(void)
{
    MPI_Request requests[128];
    struct buffer buffer = buffer_new(MEM_DEVICE, 32 * KIB);
    struct trial trial = on_device(BCAST, MPI_COMM_WORLD);
    struct argument data = {buffer.data, (int)buffer.size, .type = MPI_BYTE};
    trial.form = PERSISTENT;
    trial.ints = MIB / sizeof(int);
    for (int i = 0; i < LENGTH(requests); i++)
        trial_invoke(&trial, &data, &data, MPI_OP_NULL, &requests[i]);
    expect_chunks(&trial, false);
    EXPECT(test_counter("detours.many_communicators") > 0);
    for (int i = 0; i < LENGTH(requests); i++)
        MPI_Request_free(&requests[i]);
    expect_chunks(&trial, true);
    buffer_free(&buffer);
}

/* On a ring of two, a rank's neighbours are one and the same. */
static void the_report_names_a_repeated_neighbour(void)
{
    int dimensions[] = {2, test_ranks / 2}, periodic[] = {true, false};
    MPI_Comm grid;
    MPI_Cart_create(MPI_COMM_WORLD, 2, dimensions, periodic, false, &grid);
    struct buffer send = buffer_new(MEM_DEVICE, 4 * MIB), recv = buffer_new(MEM_DEVICE, 4 * MIB);
    unsigned long long before = test_counter("transfers.whole");
    MPI_Neighbor_alltoall(send.data, MIB, MPI_BYTE, recv.data, MIB, MPI_BYTE, grid);
    EXPECT_EQ(test_counter("transfers.whole") > before, test_mpi_is("MPICH 4"));
    EXPECT_EQ(test_counter("detours.repeated_neighbour") > 0, test_mpi_is("MPICH 4"));
    buffer_free(&send);
    buffer_free(&recv);
    MPI_Comm_free(&grid);
}

static long long driver_calls(const char *name)
{
    long long (*count)(const char *);
    *(void **)&count = dlsym(RTLD_DEFAULT, "gpumpi_sim_call_count");
    return count(name);
}

/* On 65 ranks. Each block is shorter than a slice, so the first chunk takes two launches each way.
 */
static void a_crowded_node_copies_many_blocks_in_one_launch(void)
{
    const int block = 16 * KIB;
    int *counts = test_alloc(2 * sizeof(int) * test_ranks), *displs = counts + test_ranks;
    struct buffer send = buffer_new(MEM_DEVICE, (size_t)block * test_ranks);
    struct buffer recv = buffer_new(MEM_DEVICE, send.size);
    char *expected = test_alloc(send.size);
    for (int rank = 0; rank < test_ranks; rank++) {
        counts[rank] = block;
        displs[rank] = (test_ranks - 1 - rank) * block;
        pattern_write(expected + displs[rank], rank, (size_t)(test_ranks - 1 - test_rank) * block,
                      block);
    }
    buffer_fill(&send, test_rank);
    expect_reuse(&send);
    long long launches = driver_calls("cuLaunchKernel"), copies = driver_calls("cuMemcpyDtoHAsync");
    MPI_Alltoallv(send.data, counts, displs, MPI_BYTE, recv.data, counts, displs, MPI_BYTE,
                  MPI_COMM_WORLD);
    EXPECT_EQ(driver_calls("cuLaunchKernel") - launches, 4);
    EXPECT_EQ(driver_calls("cuMemcpyDtoHAsync") - copies, 0);
    EXPECT_EQ(test_counter("detours.crowded_node"), 2);
    EXPECT_CONTENTS(&recv, expected);
    free(expected);
    free(counts);
    buffer_free(&send);
    buffer_free(&recv);
}

TEST_MAIN(TEST_CASE(staging_memory_is_bounded), TEST_CASE(every_form_goes_in_chunks),
          TEST_CASE(ranks_may_differ_in_memory_and_gaps), TEST_CASE(neighbours_exchange_chunks),
          TEST_CASE(a_large_call_after_many_small_ones_goes_in_chunks),
          TEST_CASE(a_block_may_be_shorter_than_its_room),
          TEST_CASE(long_doubles_are_reduced_in_chunks),
          TEST_CASE(a_rank_that_cannot_give_its_blocks_tells_all),
          TEST_CASE(the_report_names_one_persistent_request_too_many),
          TEST_CASE(the_report_names_a_repeated_neighbour),
          TEST_CASE_BY_NAME(a_crowded_node_copies_many_blocks_in_one_launch))
