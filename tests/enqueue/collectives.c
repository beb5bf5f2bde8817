/* Persistent collectives that are started on a stream. */
#include <stdlib.h>

#include "queue.h"

static int value_of(int rank, int round, int index)
{
    return 1000 * rank + 100 * round + index % 89;
}

/* A sum, and an exchange of the sum's blocks that spreads them over every other int. */
struct pair {
    int block;
    struct buffer in, sum, spread;
    MPI_Request requests[2];
};

static struct pair pair_new(enum mem_kind kind, int block)
{
    size_t bytes = (size_t)block * test_ranks * sizeof(int);
    struct pair pair = {.block = block,
                        .in = buffer_new(kind, bytes),
                        .sum = buffer_new(kind, bytes),
                        .spread = buffer_new(kind, 2 * bytes)};
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    PERSISTENT(Allreduce)
    (pair.in.data, pair.sum.data, block * test_ranks, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
     MPI_INFO_NULL, &pair.requests[0]);
    PERSISTENT(Alltoall)
    (pair.in.data, block, MPI_INT, pair.spread.data, block, spaced, MPI_COMM_WORLD, MPI_INFO_NULL,
     &pair.requests[1]);
    MPI_Type_free(&spaced);
    return pair;
}

static void pair_fill(const struct pair *pair, int round)
{
    int *values = test_alloc(pair->in.size);
    for (int index = 0; index < pair->block * test_ranks; index++)
        values[index] = value_of(test_rank, round, index);
    buffer_write(&pair->in, 0, values, pair->in.size);
    free(values);
}

static void pair_check(const struct pair *pair, int round)
{
    int *sum = test_alloc(pair->sum.size), *spread = test_alloc(pair->spread.size);
    for (int index = 0; index < pair->block * test_ranks; index++) {
        for (int rank = 0; rank < test_ranks; rank++)
            sum[index] += value_of(rank, round, index);
        spread[2 * (size_t)index] =
            value_of(index / pair->block, round, test_rank * pair->block + index % pair->block);
        spread[2 * (size_t)index + 1] = (int)(BUFFER_BLANK * 0x01010101U);
    }
    EXPECT_CONTENTS(&pair->sum, sum);
    EXPECT_CONTENTS(&pair->spread, spread);
    free(sum);
    free(spread);
}

static void pair_free(struct pair *pair)
{
    MPI_Request_free(&pair->requests[0]);
    MPI_Request_free(&pair->requests[1]);
    buffer_free(&pair->in);
    buffer_free(&pair->sum);
    buffer_free(&pair->spread);
}

static void pair_enqueue(const struct queue *queue, struct pair *pair)
{
    MPIX_Startall_enqueue(2, pair->requests, queue->stream);
    MPIX_Waitall_enqueue(2, pair->requests, MPI_STATUSES_IGNORE);
}

/* A rank that makes ordinary calls ends the first before it starts the second. */
static void ranks_mix_streams_graphs_and_ordinary_calls(void)
{
    static const int blocks[] = {5, 30001};
    struct queue queue = queue_new();
    for (int variant = 0; variant < 2 * LENGTH(blocks); variant++) {
        struct pair pair = pair_new(variant % 2 ? MEM_POOL : MEM_DEVICE, blocks[variant / 2]);
        begin_capture(&queue);
        pair_enqueue(&queue, &pair);
        cudaGraphExec_t graph = end_capture(&queue);
        for (int round = 0; round < 6; round++) {
            int way = round < 3 ? round : (round + test_rank) % 3;
            test_context("variant %d, round %d", variant, round);
            pair_fill(&pair, round);
            for (int index = 0; way == 0 && index < 2; index++) {
                MPI_Start(&pair.requests[index]);
                MPI_Wait(&pair.requests[index], MPI_STATUS_IGNORE);
            }
            if (way == 1)
                pair_enqueue(&queue, &pair);
            if (way == 2)
                CUDA_OK(cudaGraphLaunch(graph, queue.cuda));
            queue_finish(&queue);
            pair_check(&pair, round);
        }
        buffer_clear(&pair.sum);
        MPIX_Wait_enqueue(&pair.requests[0], MPI_STATUS_IGNORE);
        queue_finish(&queue);
        EXPECT_BLANK(&pair.sum);
        CUDA_OK(cudaGraphExecDestroy(graph));
        pair_free(&pair);
    }
    queue_free(&queue);
}

/* Rank 0 comes to its wait only after rank 1 has passed its own. */
static void one_rank_may_wait_long_before_another(void)
{
    struct queue queue = queue_new();
    struct pair pair = pair_new(MEM_DEVICE, 30000);
    pair_fill(&pair, 1);
    MPIX_Startall_enqueue(2, pair.requests, queue.stream);
    if (test_rank == 0)
        MPIX_Recv_enqueue(NULL, 0, MPI_BYTE, 1, 0, queue.comm, MPI_STATUS_IGNORE);
    MPIX_Waitall_enqueue(2, pair.requests, MPI_STATUSES_IGNORE);
    if (test_rank == 1)
        MPIX_Send_enqueue(NULL, 0, MPI_BYTE, 0, 0, queue.comm);
    queue_finish(&queue);
    pair_check(&pair, 1);
    pair_free(&pair);
    queue_free(&queue);
}

/* On a GPU, cudaFree waits for the stream and holds back all work that is queued meanwhile. */
static void calls_end_while_the_program_frees_memory(void)
{
    static const int blocks[] = {5, 300000};
    struct queue queue = queue_new();
    for (int variant = 0; variant < LENGTH(blocks); variant++) {
        struct pair pair = pair_new(MEM_DEVICE, blocks[variant]);
        struct buffer copy = buffer_new(MEM_DEVICE, pair.in.size);
        int count = pair.block * test_ranks;
        MPI_Request send;
        void *other;
        CUDA_OK(cudaMalloc(&other, 8 * MIB));
        pair_fill(&pair, 2);
        stream_delay(queue.cuda, 0.05);
        MPIX_Isend_enqueue(pair.in.data, count, MPI_INT, rank_after(1), 0, queue.comm, &send);
        MPIX_Recv_enqueue(copy.data, count, MPI_INT, rank_after(-1), 0, queue.comm,
                          MPI_STATUS_IGNORE);
        MPIX_Wait_enqueue(&send, MPI_STATUS_IGNORE);
        MPIX_Allreduce_enqueue(MPI_IN_PLACE, copy.data, count, MPI_INT, MPI_SUM, queue.comm);
        pair_enqueue(&queue, &pair);
        CUDA_OK(cudaFree(other));
        queue_finish(&queue);
        pair_check(&pair, 2);
        int *sum = test_alloc(copy.size);
        buffer_read(&pair.sum, 0, sum, copy.size);
        EXPECT_CONTENTS(&copy, sum);
        free(sum);
        buffer_free(&copy);
        pair_free(&pair);
    }
    queue_free(&queue);
}

/* The kernels are in the graph, so the proxy launches none. */
static void replay_keeps_large_payloads_on_the_gpu(void)
{
    struct queue queue = queue_new();
    struct pair pair = pair_new(MEM_DEVICE, 30000);
    pair_fill(&pair, 3);
    begin_capture(&queue);
    pair_enqueue(&queue, &pair);
    cudaGraphExec_t graph = end_capture(&queue);
    unsigned long long mapped = test_counter("bytes.ipc");
    long long launches = simulated_calls("cuLaunchKernel");
    CUDA_OK(cudaGraphLaunch(graph, queue.cuda));
    queue_finish(&queue);
    EXPECT_EQ(test_counter("bytes.ipc") - mapped, 4 * pair.in.size);
    EXPECT_EQ(simulated_calls("cuLaunchKernel"), launches);
    pair_check(&pair, 3);
    CUDA_OK(cudaGraphExecDestroy(graph));
    pair_free(&pair);
    queue_free(&queue);
}

static void gather_in_place(bool varies)
{
    int counts[8], displs[8];
    const size_t block = 600 * KIB;
    struct queue queue = queue_new();
    struct buffer all = buffer_new(MEM_DEVICE, block * test_ranks);
    char *expected = test_alloc(all.size);
    MPI_Request request;
    pattern_write(expected, 6, 0, all.size);
    for (int rank = 0; rank < test_ranks; rank++) {
        counts[rank] = (int)block;
        displs[rank] = rank * (int)block;
    }
    if (varies) {
        PERSISTENT(Allgatherv)
        (MPI_IN_PLACE, 0, MPI_BYTE, all.data, counts, displs, MPI_BYTE, MPI_COMM_WORLD,
         MPI_INFO_NULL, &request);
    } else {
        PERSISTENT(Allgather)
        (MPI_IN_PLACE, 0, MPI_BYTE, all.data, (int)block, MPI_BYTE, MPI_COMM_WORLD, MPI_INFO_NULL,
         &request);
    }
    unsigned long long before = test_counter("bytes.stream");
    buffer_write(&all, test_rank * block, expected + test_rank * block, block);
    long long uploads = simulated_calls("cuMemcpyHtoDAsync");
    MPIX_Start_enqueue(&request, queue.stream);
    MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE);
    queue_finish(&queue);
    EXPECT_EQ(simulated_calls("cuMemcpyHtoDAsync"), uploads);
    EXPECT(test_counter("bytes.stream") - before >= all.size);
    EXPECT_CONTENTS(&all, expected);
    MPI_Request_free(&request);
    free(expected);
    buffer_free(&all);
    queue_free(&queue);
}

static void gather_in_place_goes_by_the_stream(void)
{
    gather_in_place(false);
    gather_in_place(true);
}

TEST_MAIN_THREADED(TEST_CASE(ranks_mix_streams_graphs_and_ordinary_calls),
                   TEST_CASE(one_rank_may_wait_long_before_another),
                   TEST_CASE(calls_end_while_the_program_frees_memory),
                   TEST_CASE(replay_keeps_large_payloads_on_the_gpu),
                   TEST_CASE_BY_NAME(gather_in_place_goes_by_the_stream))
