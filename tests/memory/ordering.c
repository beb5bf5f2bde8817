/* Which of the program's GPU work a call waits for. */
#include "exchange.h"

#define DELAY_SECONDS 0.03
#define PATIENCE_SECONDS (test_is_simulated() ? 30.0 : 3.0)

static void pass(const struct buffer *buffer)
{
    if (test_rank == 0)
        MPI_Send(buffer->data, (int)buffer->size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(buffer->data, (int)buffer->size, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

/* The late rank's stream has yet to write its buffer: the message if it sends, else rubbish. */
static void expect_ordered_after(cudaStream_t stream)
{
    size_t sizes[] = {SMALL, LARGE};
    for (int variant = 0; variant < 4; variant++) {
        int late_rank = variant % 2;
        struct buffer buffer = buffer_new(MEM_DEVICE, sizes[variant / 2]);
        struct buffer source = buffer_new(MEM_DEVICE, buffer.size);
        test_context("%zu bytes, rank %d late", buffer.size, late_rank);
        buffer_fill(&source, test_rank == 0 ? 1 : 2);
        MPI_Barrier(MPI_COMM_WORLD);
        if (test_rank == late_rank) {
            stream_delay(stream, DELAY_SECONDS);
            CUDA_OK(cudaMemcpyAsync(buffer.data, source.data, buffer.size, cudaMemcpyDeviceToDevice,
                                    stream));
        } else if (test_rank == 0) {
            buffer_fill(&buffer, 1);
        }
        pass(&buffer);
        CUDA_OK(cudaStreamSynchronize(stream));
        EXPECT_PATTERN(&buffer, 1, buffer.size);
        buffer_free(&buffer);
        buffer_free(&source);
    }
}

static void while_held(traffic_function *traffic, const struct buffer *buffer, void *stream)
{
    struct hold *hold = stream_hold(stream, PATIENCE_SECONDS);
    traffic(buffer, 1);
    EXPECT(stream_release(hold));
}

static void expect_independent_of(cudaStream_t stream)
{
    expect_traffic_while_busy(while_held, stream);
}

static void on_own_stream(void (*expectation)(cudaStream_t))
{
    cudaStream_t stream = NULL;
    CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    expectation(stream);
    CUDA_OK(cudaStreamDestroy(stream));
}

/* The first case, so that gpumpi sets itself up while the stream is busy. */
static void busy_non_blocking_stream_is_not_waited_for(void)
{
    on_own_stream(expect_independent_of);
}

static void default_stream_work_comes_first(void)
{
    expect_ordered_after(cudaStreamLegacy);
}

static void pack_follows_default_stream_work(void)
{
    struct buffer data = buffer_new(MEM_DEVICE, 4);
    struct buffer packed = buffer_new(MEM_DEVICE, 4);
    int position = 0;
    stream_delay(cudaStreamLegacy, DELAY_SECONDS);
    CUDA_OK(cudaMemsetAsync(data.data, 'x', 4, cudaStreamLegacy));
    MPI_Pack(data.data, 4, MPI_CHAR, packed.data, 4, &position, MPI_COMM_SELF);
    EXPECT_CONTENTS(&packed, "xxxx");
    buffer_free(&data);
    buffer_free(&packed);
}

static void sync_none_overlaps_the_default_stream(void)
{
    expect_independent_of(cudaStreamLegacy);
}

static void sync_device_waits_for_every_stream(void)
{
    on_own_stream(expect_ordered_after);
}

TEST_MAIN(TEST_CASE(busy_non_blocking_stream_is_not_waited_for),
          TEST_CASE(default_stream_work_comes_first), TEST_CASE(pack_follows_default_stream_work),
          TEST_CASE_BY_NAME(sync_none_overlaps_the_default_stream),
          TEST_CASE_BY_NAME(sync_device_waits_for_every_stream))
