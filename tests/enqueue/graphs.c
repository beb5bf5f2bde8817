/* Enqueued calls that are captured in a CUDA graph and replayed. */
#include <stdlib.h>

#include "queue.h"

static void launch(const struct queue *queue, cudaGraphExec_t graph, int times)
{
    for (int time = 0; time < times; time++)
        CUDA_OK(cudaGraphLaunch(graph, queue->cuda));
}

/* Each step passes the data to the next rank and turns it by a byte, so none can go missing. */
struct ring {
    struct buffer out, in;
    MPI_Request requests[2];
};

static struct ring ring_new(enum mem_kind kind, size_t size)
{
    struct ring ring = {.out = buffer_new(kind, size), .in = buffer_new(kind, size)};
    buffer_fill(&ring.out, test_rank);
    MPI_Recv_init(ring.in.data, (int)size, MPI_BYTE, rank_after(-1), 0, MPI_COMM_WORLD,
                  &ring.requests[0]);
    MPI_Send_init(ring.out.data, (int)size, MPI_BYTE, rank_after(1), 0, MPI_COMM_WORLD,
                  &ring.requests[1]);
    return ring;
}

static void ring_turn(const struct queue *queue, const struct ring *ring)
{
    queue_copy(queue, ring->out.data, buffer_at(&ring->in, 1), ring->in.size - 1);
    queue_copy(queue, buffer_at(&ring->out, ring->in.size - 1), ring->in.data, 1);
}

static void ring_step(const struct queue *queue, struct ring *ring)
{
    MPIX_Startall_enqueue(2, ring->requests, queue->stream);
    MPIX_Waitall_enqueue(2, ring->requests, MPI_STATUSES_IGNORE);
    ring_turn(queue, ring);
}

static void ring_check_and_free(struct ring *ring, int steps)
{
    size_t kept = ring->out.size - (size_t)steps;
    char *expected = test_alloc(ring->out.size);
    pattern_write(expected, rank_after(-steps), steps, kept);
    pattern_write(expected + kept, rank_after(-steps), 0, steps);
    EXPECT_CONTENTS(&ring->out, expected);
    free(expected);
    for (int index = 0; index < 2; index++)
        if (ring->requests[index] != MPI_REQUEST_NULL)
            MPI_Request_free(&ring->requests[index]);
    buffer_free(&ring->out);
    buffer_free(&ring->in);
}

/* The graph outlives the program's requests, and direct steps come between its launches. */
static void persistent_exchange_is_replayed(void)
{
    static const struct {
        enum mem_kind kind;
        size_t size;
    } variants[] = {{MEM_DEVICE, 4 * KIB}, {MEM_PINNED, 4 * KIB}, {MEM_DEVICE, 3 * MIB}};
    struct queue queue = queue_new();
    for (int index = 0; index < LENGTH(variants); index++) {
        test_context("variant %d", index);
        struct ring ring = ring_new(variants[index].kind, variants[index].size);
        begin_capture(&queue);
        for (int step = 0; step < 3; step++)
            ring_step(&queue, &ring);
        cudaGraphExec_t graph = end_capture(&queue);
        launch(&queue, graph, 2);
        ring_step(&queue, &ring);
        MPI_Request_free(&ring.requests[0]);
        MPI_Request_free(&ring.requests[1]);
        launch(&queue, graph, 4);
        CUDA_OK(cudaGraphExecDestroy(graph));
        queue_finish(&queue);
        ring_check_and_free(&ring, 19);
    }
    queue_free(&queue);
}

/* As in a loop that overlaps: the graph waits for what the previous launch has started. */
static void start_and_wait_may_lie_in_different_launches(void)
{
    struct queue queue = queue_new();
    struct ring ring = ring_new(MEM_DEVICE, 1000);
    MPIX_Startall_enqueue(2, ring.requests, queue.stream);
    begin_capture(&queue);
    MPIX_Waitall_enqueue(2, ring.requests, MPI_STATUSES_IGNORE);
    ring_turn(&queue, &ring);
    MPIX_Startall_enqueue(2, ring.requests, queue.stream);
    cudaGraphExec_t graph = end_capture(&queue);
    launch(&queue, graph, 30);
    MPIX_Waitall_enqueue(2, ring.requests, MPI_STATUSES_IGNORE);
    ring_turn(&queue, &ring);
    queue_finish(&queue);
    ring_check_and_free(&ring, 31);
    CUDA_OK(cudaGraphExecDestroy(graph));
    queue_free(&queue);
}

static void calls_without_persistent_requests_are_replayed(void)
{
    struct queue queue = queue_new();
    struct ring ring = ring_new(MEM_DEVICE, 1000);
    struct buffer power = buffer_from(MEM_DEVICE, &(long){1}, sizeof(long));
    MPI_Request send;
    long expected = 1;
    begin_capture(&queue);
    MPIX_Isend_enqueue(ring.out.data, 1000, MPI_BYTE, rank_after(1), 0, queue.comm, &send);
    MPIX_Recv_enqueue(ring.in.data, 1000, MPI_BYTE, rank_after(-1), 0, queue.comm,
                      MPI_STATUS_IGNORE);
    MPIX_Wait_enqueue(&send, MPI_STATUS_IGNORE);
    ring_turn(&queue, &ring);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, power.data, 1, MPI_LONG, MPI_SUM, queue.comm);
    cudaGraphExec_t graph = end_capture(&queue);
    launch(&queue, graph, 11);
    queue_finish(&queue);
    for (int step = 0; step < 11; step++)
        expected *= test_ranks;
    EXPECT_CONTENTS(&power, &expected);
    ring_check_and_free(&ring, 11);
    buffer_free(&power);
    CUDA_OK(cudaGraphExecDestroy(graph));
    queue_free(&queue);
}

/* Each step wipes rank 0's values, broadcasts them again, and sums those of all ranks. */
static void persistent_collectives_are_replayed(void)
{
    static const int counts[] = {3, 100000};
    struct queue queue = queue_new();
    for (int variant = 0; variant < LENGTH(counts); variant++) {
        int count = counts[variant];
        size_t bytes = (size_t)count * sizeof(int);
        int *values = test_alloc(bytes);
        for (int index = 0; index < count; index++)
            values[index] = index % 97;
        struct buffer data = buffer_from(MEM_DEVICE, values, bytes);
        MPI_Request requests[2];
        PERSISTENT(Bcast)
        (data.data, count, MPI_INT, 1, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
        PERSISTENT(Allreduce)
        (MPI_IN_PLACE, data.data, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
         &requests[1]);
        begin_capture(&queue);
        if (test_rank == 0)
            CUDA_OK(cudaMemsetAsync(data.data, 0, bytes, queue.cuda));
        for (int index = 0; index < 2; index++) {
            MPIX_Start_enqueue(&requests[index], queue.stream);
            MPIX_Wait_enqueue(&requests[index], MPI_STATUS_IGNORE);
        }
        cudaGraphExec_t graph = end_capture(&queue);
        launch(&queue, graph, 5);
        queue_finish(&queue);
        for (int index = 0; index < count; index++)
            for (int step = 0; step < 5; step++)
                values[index] *= test_ranks;
        EXPECT_CONTENTS(&data, values);
        CUDA_OK(cudaGraphExecDestroy(graph));
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        buffer_free(&data);
        free(values);
    }
    queue_free(&queue);
}

static void replay_calls_the_driver_only_to_launch(void)
{
    struct queue queue = queue_new();
    struct ring ring = ring_new(MEM_DEVICE, 4 * KIB);
    begin_capture(&queue);
    for (int step = 0; step < 100; step++)
        ring_step(&queue, &ring);
    cudaGraphExec_t graph = end_capture(&queue);
    long long before = simulated_calls("any");
    launch(&queue, graph, 1);
    queue_finish(&queue);
    /* The runtime adds a call or two of its own to the launch and to the wait. */
    EXPECT(simulated_calls("any") - before < 10);
    ring_check_and_free(&ring, 100);
    CUDA_OK(cudaGraphExecDestroy(graph));
    queue_free(&queue);
}

/* Kept for ever, the bounce buffers would need 30 MiB. */
static void destroyed_graph_gives_its_memory_back(void)
{
    struct queue queue = queue_new();
    for (int round = 0; round < 60; round++) {
        struct ring ring = ring_new(MEM_DEVICE, 250 * KIB);
        begin_capture(&queue);
        ring_step(&queue, &ring);
        cudaGraphExec_t graph = end_capture(&queue);
        launch(&queue, graph, 1);
        queue_finish(&queue);
        CUDA_OK(cudaGraphExecDestroy(graph));
        ring_check_and_free(&ring, 1);
    }
    EXPECT_EQ(test_counter("transfers.stream"), 120);
    EXPECT(test_counter("peak.pinned") < 15 * MIB);
    queue_free(&queue);
}

TEST_MAIN_THREADED(TEST_CASE(persistent_exchange_is_replayed),
                   TEST_CASE(start_and_wait_may_lie_in_different_launches),
                   TEST_CASE(calls_without_persistent_requests_are_replayed),
                   TEST_CASE(persistent_collectives_are_replayed),
                   TEST_CASE_BY_NAME(replay_calls_the_driver_only_to_launch),
                   TEST_CASE_BY_NAME(destroyed_graph_gives_its_memory_back))
