/* Which of the program's GPU work a call waits for. */
#include <string.h>

#include "exchange.h"

#define DELAY_SECONDS 0.03

static MPI_Comm comm = MPI_COMM_WORLD;
static bool is_persistent;

static void pass(const struct buffer *buffer)
{
    int count = (int)buffer->size;
    MPI_Request request;
    if (!is_persistent) {
        if (test_rank == 0)
            MPI_Send(buffer->data, count, MPI_BYTE, 1, 0, comm);
        else
            MPI_Recv(buffer->data, count, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
        return;
    }
    if (test_rank == 0)
        MPI_Send_init(buffer->data, count, MPI_BYTE, 1, 0, comm, &request);
    else
        MPI_Recv_init(buffer->data, count, MPI_BYTE, 0, 0, comm, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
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

/* The first round pins and maps. In the second, the data is written behind a stream that is held.
 */
static void start_behind(cudaStream_t stream)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, SMALL);
    struct buffer source = buffer_new(MEM_PINNED, SMALL);
    for (int round = 0; round < 2; round++) {
        MPI_Request request;
        buffer_fill(&source, test_rank == 0 ? (uint64_t)round : 99);
        struct hold *hold = round ? stream_hold(stream, PATIENCE_SECONDS) : NULL;
        CUDA_OK(cudaMemcpyAsync(buffer.data, source.data, SMALL, cudaMemcpyDefault, stream));
        if (test_rank == 0)
            MPI_Isend(buffer.data, SMALL, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        else
            MPI_Irecv(buffer.data, SMALL, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
        test_sleep(DELAY_SECONDS);
        EXPECT(!hold || stream_release(hold));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_PATTERN(&buffer, (uint64_t)round, SMALL);
    }
    buffer_free(&source);
    buffer_free(&buffer);
}

static void sync_device_starts_without_waiting(void)
{
    int version = 0;
    CUDA_OK(cudaDriverGetVersion(&version));
    if (version >= 12050)
        on_own_stream(start_behind);
    else
        test_skip("a driver before 12.5 cannot mark the work of every stream");
}

static void sync_narrow_follows_only_the_default_streams(void)
{
    cudaStream_t created = NULL;
    CUDA_OK(cudaStreamCreate(&created));
    expect_independent_of(created);
    expect_ordered_after(cudaStreamLegacy);
    expect_ordered_after(cudaStreamPerThread);
    CUDA_OK(cudaStreamDestroy(created));
}

static MPI_Info new_hint(const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "gpumpi_sync", value);
    return info;
}

static void expect_hint(MPI_Comm of, const char *expected)
{
    MPI_Info info;
    char value[16] = "";
    int found = 0;
    MPI_Comm_get_info(of, &info);
    MPI_Info_get(info, "gpumpi_sync", sizeof value - 1, value, &found);
    EXPECT(strcmp(value, expected) == 0);
    MPI_Info_free(&info);
}

static void hint_chooses_for_one_communicator(void)
{
    MPI_Comm hinted;
    MPI_Info info = new_hint("Device");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &hinted);
    MPI_Info_free(&info);
    expect_hint(hinted, "device");
    comm = hinted;
    on_own_stream(expect_ordered_after);
    is_persistent = true;
    on_own_stream(expect_ordered_after);
    is_persistent = false;
    comm = MPI_COMM_WORLD;
    on_own_stream(expect_independent_of);

    info = new_hint(" none ");
    MPI_Comm_set_info(hinted, info);
    MPI_Info_free(&info);
    struct buffer sum = buffer_from(MEM_DEVICE, &(int){4}, sizeof(int));
    struct hold *hold = stream_hold(cudaStreamLegacy, PATIENCE_SECONDS);
    MPI_Allreduce(MPI_IN_PLACE, sum.data, 1, MPI_INT, MPI_SUM, hinted);
    EXPECT(stream_release(hold));
    EXPECT_CONTENTS(&sum, &(int){8});
    buffer_free(&sum);
    expect_ordered_after(cudaStreamLegacy);
    MPI_Comm_free(&hinted);
}

static void unknown_hint_is_an_error(void)
{
    MPI_Comm own;
    MPI_Info info = new_hint("sometimes");
    MPI_Comm_dup(MPI_COMM_WORLD, &own);
    MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
    EXPECT_CLASS(MPI_Comm_set_info(own, info), MPI_ERR_INFO_VALUE);
    MPI_Info_free(&info);
    MPI_Comm_free(&own);
}

TEST_MAIN(TEST_CASE(busy_non_blocking_stream_is_not_waited_for),
          TEST_CASE(default_stream_work_comes_first), TEST_CASE(pack_follows_default_stream_work),
          TEST_CASE(hint_chooses_for_one_communicator), TEST_CASE_BY_NAME(unknown_hint_is_an_error),
          TEST_CASE_BY_NAME(sync_narrow_follows_only_the_default_streams),
          TEST_CASE_BY_NAME(sync_none_overlaps_the_default_stream),
          TEST_CASE_BY_NAME(sync_device_starts_without_waiting),
          TEST_CASE_BY_NAME(sync_device_waits_for_every_stream))
