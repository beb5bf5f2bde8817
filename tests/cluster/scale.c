/* Nodes of eight ranks with a GPU each, in order. The simulated driver counts the bytes that cross
 * each GPU's link to the host, and the copies and kernels that move them. GPUMPI_CHUNK_SIZE is 4K.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "../coll/trial.h"

enum {
    PLACES = 8,
    ROOT = 11,
    BLOCK = 8 << 10, /* two chunks */
    INTS = BLOCK / sizeof(int),
    CHUNKS = 2
};

struct traffic {
    long long down, up, calls;
};

static struct traffic traffic_so_far(void)
{
    static const char *const movers[] = {"cuMemcpyDtoHAsync", "cuMemcpyHtoDAsync", "cuMemcpyAsync",
                                         "cuMemcpy2DAsync", "cuLaunchKernel"};
    long long (*calls)(const char *), (*bytes)(bool);
    *(void **)&calls = dlsym(RTLD_DEFAULT, "gpumpi_sim_call_count");
    *(void **)&bytes = dlsym(RTLD_DEFAULT, "gpumpi_sim_bytes_copied");
    struct traffic traffic = {bytes(false), bytes(true), 0};
    for (int i = 0; i < LENGTH(movers); i++)
        traffic.calls += calls(movers[i]);
    return traffic;
}

/* Element i of what a rank sends. */
static int value(int rank, size_t index)
{
    return rank * 1000003 + (int)index;
}

static int sum(size_t index)
{
    return value(test_ranks * (test_ranks - 1) / 2, index * test_ranks);
}

static int expected_at(enum collective collective, size_t index)
{
    size_t own = (size_t)test_rank * INTS + index % INTS;
    switch (collective) {
    case BCAST:
        return value(ROOT, index);
    case SCATTER:
        return value(ROOT, own);
    case GATHER:
    case ALLGATHER:
        return value((int)(index / INTS), index % INTS);
    case ALLTOALL:
        return value((int)(index / INTS), own);
    default:
        return sum(collective == REDUCE_SCATTER_BLOCK ? own : index);
    }
}

/* With `gaps`, each int of the buffers is followed by one that the call must leave alone. */
static struct traffic measure(enum collective collective, enum form form, bool gaps)
{
    bool is_whole = collective == BCAST || collective == REDUCE || collective == ALLREDUCE;
    int count = is_whole ? PLACES * INTS : INTS, stride = 1 + gaps;
    size_t length = (size_t)test_ranks * INTS, bytes = length * stride * sizeof(int);
    size_t received = collective == SCATTER || collective == REDUCE_SCATTER_BLOCK || is_whole
                          ? (size_t)count
                          : length;
    if ((collective == GATHER || collective == REDUCE) && test_rank != ROOT)
        received = 0;
    int *values = test_alloc(bytes), *expected = test_alloc(bytes);
    for (size_t i = 0; i < length; i++)
        values[i * stride] = value(test_rank, i);
    struct buffer send = buffer_from(MEM_DEVICE, values, bytes);
    struct buffer recv = buffer_from(MEM_DEVICE, expected, bytes);
    for (size_t i = 0; i < received; i++)
        expected[i * stride] = expected_at(collective, i);
    if (collective == BCAST && test_rank == ROOT)
        buffer_write(&recv, 0, values, count * sizeof(int));
    expect_reuse(&send);
    expect_reuse(&recv);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);

    struct trial trial = {collective, form, MPI_COMM_WORLD, .root = ROOT};
    struct argument from = {send.data, count, .type = gaps ? spaced : MPI_INT}, to = from;
    to.buffer = recv.data;
    MPI_Request request = MPI_REQUEST_NULL;
    struct traffic before = traffic_so_far();
    trial_invoke(&trial, &from, &to, MPI_SUM, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    struct traffic after = traffic_so_far();

    EXPECT_CONTENTS(&recv, expected);
    MPI_Type_free(&spaced);
    buffer_free(&send);
    buffer_free(&recv);
    free(values);
    free(expected);
    return (struct traffic){after.down - before.down, after.up - before.up,
                            after.calls - before.calls};
}

static void expect_bytes(enum collective collective, int down, int up, int most_calls)
{
    struct traffic traffic = measure(collective, BLOCKING, false);
    EXPECT_EQ(traffic.down, down);
    EXPECT_EQ(traffic.up, up);
    if (traffic.calls > most_calls)
        FAIL("%lld copies and kernels, not %d", traffic.calls, most_calls);
}

static void expect_traffic(enum collective collective, int blocks_down, int blocks_up,
                           int most_calls)
{
    expect_bytes(collective, blocks_down * BLOCK, blocks_up * BLOCK, most_calls);
}

static bool is_with_root(void)
{
    return test_rank / PLACES == ROOT / PLACES;
}

/* This also loads the kernels, which takes a launch. */
static void the_first_call_finds_the_nodes(void)
{
    measure(ALLREDUCE, BLOCKING, false);
    EXPECT_EQ(test_counter("transfers.whole"), 0);
}

/* The buffer is eight blocks. A leg on the node is one kernel. */
static void each_rank_carries_an_eighth_of_one_buffer(void)
{
    expect_traffic(BCAST, is_with_root(), !is_with_root(), CHUNKS + 1);
}

/* A rank deals out seven eighths of its eighth, and its GPU gets seven pieces to add to the last.
 * The others' pieces are two rectangles. */
static void the_gpus_reduce_between_nodes(void)
{
    const int piece = BLOCK / 8, others = 7 * piece;
    expect_bytes(ALLREDUCE, others + piece, 2 * others, 7 + 3);
    expect_bytes(REDUCE, others + !is_with_root() * piece, others + is_with_root() * others, 6 + 3);
    expect_traffic(REDUCE_SCATTER_BLOCK, 7, 7, 4 * CHUNKS + 4);
}

/* Two ranks on each, in a grid of 6 by 3. Half of the buffer is 18 pieces, with padding. */
static void eighteen_nodes_reduce_in_two_tiers(void)
{
    const int piece = 1824, others = 5 * 3 * piece + 2 * piece;
    measure(REDUCE, BLOCKING, false);
    expect_bytes(ALLREDUCE, others + piece + 3 * piece, 2 * others, 7 * CHUNKS + 7 + 4);
    expect_traffic(REDUCE_SCATTER_BLOCK, 17, 17, 4 * 4 * CHUNKS + 5);
}

static void each_rank_carries_the_blocks_of_its_rail(void)
{
    int nodes = test_ranks / PLACES;
    expect_traffic(ALLGATHER, 1, nodes, 2 * CHUNKS + 1);
}

/* The other nodes' blocks are two rectangles, one on each side of this node's. */
static void blocks_for_the_same_node_stay_on_the_gpus(void)
{
    int remote = test_ranks - PLACES, at_root = test_rank == ROOT ? remote : 0;
    expect_traffic(ALLTOALL, remote, remote, 4 * CHUNKS + 1);
    expect_traffic(GATHER, !is_with_root(), at_root, 2 * CHUNKS + 1);
    expect_traffic(SCATTER, at_root, !is_with_root(), 2 * CHUNKS + 1);
}

static void a_chunk_is_one_copy_each_way_in_any_layout(void)
{
    for (int gaps = 0; gaps < 2; gaps++)
        EXPECT_EQ(measure(ALLTOALL, NONBLOCKING, gaps).calls, 2 * CHUNKS);
}

TEST_MAIN(TEST_CASE(the_first_call_finds_the_nodes),
          TEST_CASE(each_rank_carries_an_eighth_of_one_buffer),
          TEST_CASE(the_gpus_reduce_between_nodes),
          TEST_CASE_BY_NAME(eighteen_nodes_reduce_in_two_tiers),
          TEST_CASE(each_rank_carries_the_blocks_of_its_rail),
          TEST_CASE(blocks_for_the_same_node_stay_on_the_gpus),
          TEST_CASE(a_chunk_is_one_copy_each_way_in_any_layout))
