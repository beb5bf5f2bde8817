/* How messages are ordered against the program's own GPU work. */
#include "variant.h"

#define BUSY_SECONDS 0.02

static const size_t sizes[] = {TINY, SMALL, MEDIUM, LARGE};

/* Queues a delay and then a copy into the buffer, from a source that is returned. */
static struct buffer fill_late(struct buffer *buffer, uint64_t seed, cudaStream_t stream)
{
    struct buffer source = patterned(MEM_PINNED, buffer->size, seed);
    stream_delay(stream, BUSY_SECONDS);
    CUDA_OK(cudaMemcpyAsync(buffer->data, source.data, buffer->size, cudaMemcpyDefault, stream));
    return source;
}

/* The busy rank's stream writes its buffer late: the message, or what the message replaces. */
static void transfer_behind(cudaStream_t stream, int busy, enum mem_kind kind)
{
    for (int i = 0; i < LENGTH(sizes); i++) {
        test_context("%zu bytes, rank %d busy", sizes[i], busy);
        struct buffer buffer = buffer_new(kind, sizes[i]);
        struct buffer source = {0};
        if (test_rank == SENDER && busy != SENDER)
            buffer_fill(&buffer, i);
        MPI_Barrier(WORLD);
        if (test_rank == busy)
            source = fill_late(&buffer, busy == SENDER ? i : 99, stream);
        if (test_rank == SENDER)
            MPI_Send(BYTES(buffer), RECEIVER, TAG, WORLD);
        else
            MPI_Recv(BYTES(buffer), SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
        CUDA_OK(cudaDeviceSynchronize());
        EXPECT_PATTERN(&buffer, i, sizes[i]);
        buffer_free(&buffer);
        if (test_rank == busy)
            buffer_free(&source);
    }
}

static void messages_follow_default_stream_work(void)
{
    if (test_skip_if_bare())
        return;
    transfer_behind(cudaStreamLegacy, SENDER, MEM_DEVICE);
    transfer_behind(cudaStreamLegacy, RECEIVER, MEM_DEVICE);
    transfer_behind(cudaStreamLegacy, SENDER, MEM_MANAGED);
    transfer_behind(cudaStreamLegacy, RECEIVER, MEM_MANAGED);
}

static cudaStream_t non_blocking_stream(void)
{
    cudaStream_t stream = NULL;
    CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static void messages_follow_every_stream(void)
{
    if (test_skip_if_bare())
        return;
    cudaStream_t stream = non_blocking_stream();
    transfer_behind(stream, SENDER, MEM_DEVICE);
    transfer_behind(stream, RECEIVER, MEM_DEVICE);
    CUDA_OK(cudaStreamDestroy(stream));
}

/* The first round warms up: pinning, IPC opens and module loads may wait for the device. */
static void transfer_beside(cudaStream_t stream)
{
    for (int i = 0; i < LENGTH(sizes); i++) {
        test_context("%zu bytes", sizes[i]);
        struct buffer buffer = buffer_new(MEM_DEVICE, sizes[i]);
        for (int round = 0; round < 2; round++) {
            if (test_rank == SENDER)
                buffer_fill(&buffer, 10 * i + round);
            MPI_Barrier(WORLD);
            struct hold *hold = round ? stream_hold(stream, 5) : NULL;
            if (test_rank == SENDER)
                MPI_Send(BYTES(buffer), RECEIVER, TAG, WORLD);
            else
                MPI_Recv(BYTES(buffer), SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
            if (hold)
                EXPECT(stream_release(hold));
            EXPECT_PATTERN(&buffer, 10 * i + round, sizes[i]);
        }
        buffer_free(&buffer);
    }
}

static void messages_overtake_a_busy_non_blocking_stream(void)
{
    if (test_skip_if_bare())
        return;
    cudaStream_t stream = non_blocking_stream();
    transfer_beside(stream);
    CUDA_OK(cudaStreamDestroy(stream));
}

static void messages_overtake_a_busy_default_stream(void)
{
    if (!test_skip_if_bare())
        transfer_beside(cudaStreamLegacy);
}

TEST_MAIN(TEST_CASE(messages_follow_default_stream_work),
          TEST_CASE(messages_overtake_a_busy_non_blocking_stream),
          TEST_CASE_BY_NAME(messages_follow_every_stream),
          TEST_CASE_BY_NAME(messages_overtake_a_busy_default_stream))
