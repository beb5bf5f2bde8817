/* Devices, contexts and threads. The first two cases need a process that has not used CUDA yet. */
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>

#include "exchange.h"

static int active_contexts(void)
{
    int devices = 0;
    int total = 0;
    CUDA_OK(cuDeviceGetCount(&devices));
    for (int i = 0; i < devices; i++) {
        unsigned flags = 0;
        int active = 0;
        CUDA_OK(cuDevicePrimaryCtxGetState(i, &flags, &active));
        total += active;
    }
    return total;
}

static CUcontext current_context(void)
{
    CUcontext context = NULL;
    CUDA_OK(cuCtxGetCurrent(&context));
    return context;
}

static void host_traffic_does_not_start_the_driver(void)
{
    int devices = 0;
    if (dlopen("libuct_cuda.so.0", RTLD_LAZY | RTLD_NOLOAD)) {
        test_skip("the host MPI's UCX starts the driver itself");
        return;
    }
    expect_traffic(MEM_HOST, MEM_HOST);
    EXPECT_EQ(cuDeviceGetCount(&devices), CUDA_ERROR_NOT_INITIALIZED);
    EXPECT_EQ(test_counter("peak.pinned"), 0);
}

static void only_the_device_chosen_after_init_gets_a_context(void)
{
    int devices = 0;
    CUDA_OK(cuInit(0));
    CUDA_OK(cuDeviceGetCount(&devices));
    if (test_rank == 0)
        CUDA_OK(cudaSetDevice(devices - 1));
    expect_traffic(MEM_DEVICE, MEM_HOST);
    EXPECT_EQ(active_contexts(), test_rank == 0);
    CUDA_OK(cudaSetDevice(devices - 1));
    expect_traffic(MEM_DEVICE, MEM_DEVICE);
    EXPECT_EQ(active_contexts(), 1);
    CUDA_OK(cudaSetDevice(0));
}

static void buffer_need_not_be_on_the_current_device(void)
{
    enum mem_kind kinds[] = {MEM_DEVICE, MEM_POOL};
    if (!has_two_devices())
        return;
    for (int round = 0; round < 4; round++) {
        int device = (round + round / 2 * test_rank) % 2;
        CUDA_OK(cudaSetDevice(device));
        struct buffer buffer = buffer_new(kinds[round / 2], LARGE);
        CUDA_OK(cudaSetDevice(1 - device));
        CUcontext context = current_context();
        expect_whole_arrives(&buffer, 1);
        expect_selection_arrives(&buffer, 2);
        EXPECT(current_context() == context);
        CUDA_OK(cudaSetDevice(device));
        buffer_free(&buffer);
    }
    CUDA_OK(cudaSetDevice(0));
}

static void *communicate_without_a_context(void *argument)
{
    const struct buffer *buffer = argument;
    if (test_rank == 0)
        MPI_Send(buffer->data, (int)buffer->size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(buffer->data, (int)buffer->size, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    EXPECT(current_context() == NULL);
    return NULL;
}

static void thread_with_no_context_moves_anothers_buffer(void)
{
    enum mem_kind kinds[] = {MEM_DEVICE, MEM_MANAGED, MEM_POOL, MEM_VMM};
    for (int i = 0; i < 2 * LENGTH(kinds); i++) {
        struct buffer buffer = buffer_new(kinds[i / 2], i % 2 ? LARGE : SMALL);
        pthread_t thread;
        test_context("%zu bytes of %s memory", buffer.size, mem_kind_name(buffer.kind));
        if (test_rank == 0)
            buffer_fill(&buffer, 6);
        pthread_create(&thread, NULL, communicate_without_a_context, &buffer);
        pthread_join(thread, NULL);
        EXPECT_PATTERN(&buffer, 6, buffer.size);
        buffer_free(&buffer);
    }
}

static void contexts_of_the_programs_own_may_come_and_go(void)
{
    for (int round = 0; round < 2; round++) {
        CUcontext context = NULL;
#if CUDA_VERSION >= 13000
        CUDA_OK(cuCtxCreate(&context, NULL, 0, 0));
#else
        CUDA_OK(cuCtxCreate(&context, 0, 0));
#endif
        expect_traffic(MEM_DEVICE, MEM_DEVICE);
        EXPECT(current_context() == context);
        CUDA_OK(cuCtxDestroy(context));
    }
    CUDA_OK(cudaSetDevice(0));
    expect_traffic(MEM_DEVICE, MEM_DEVICE);
}

struct capture {
    pthread_barrier_t turn;
    unsigned stream_flags;
};

/* In the global mode, a call from any thread that might synchronise ruins the capture. */
static void *capture_a_graph(void *argument)
{
    struct capture *capture = argument;
    cudaStream_t stream = NULL;
    cudaGraph_t graph = NULL;
    CUDA_OK(cudaStreamCreateWithFlags(&stream, capture->stream_flags));
    CUDA_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    pthread_barrier_wait(&capture->turn);
    pthread_barrier_wait(&capture->turn);
    if (EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess))
        CUDA_OK(cudaGraphDestroy(graph));
    CUDA_OK(cudaStreamDestroy(stream));
    return NULL;
}

static void exchange_during_capture(unsigned stream_flags)
{
    struct capture capture = {.stream_flags = stream_flags};
    struct buffer buffer = buffer_new(MEM_DEVICE, LARGE);
    MPI_Datatype reversed;
    pthread_t thread;
    MPI_Type_indexed(2, (int[]){1, 2}, (int[]){2, 0}, MPI_C_DOUBLE_COMPLEX, &reversed);
    MPI_Type_commit(&reversed);
    if (test_rank == 0)
        buffer_fill(&buffer, 7);
    pthread_barrier_init(&capture.turn, NULL, 2);
    pthread_create(&thread, NULL, capture_a_graph, &capture);
    pthread_barrier_wait(&capture.turn);
    for (int i = 0; i < 2; i++) {
        int count = i ? LARGE / (3 * 16) : 1;
        if (test_rank == 0)
            MPI_Send(buffer.data, count, reversed, 1, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(buffer.data, count, reversed, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    pthread_barrier_wait(&capture.turn);
    pthread_join(thread, NULL);
    pthread_barrier_destroy(&capture.turn);
    EXPECT_PATTERN(&buffer, 7, LARGE);
    MPI_Type_free(&reversed);
    buffer_free(&buffer);
}

/* After a reset, gpumpi must make its streams, buffers and kernels during the capture. */
static void graph_capture_in_another_thread_survives(void)
{
    CUDA_OK(cudaDeviceReset());
    exchange_during_capture(cudaStreamDefault);
    exchange_during_capture(cudaStreamNonBlocking);
}

static void traffic_carries_on_after_a_reset(void)
{
    for (int resetting = 0; resetting < 2; resetting++) {
        expect_traffic(MEM_DEVICE, MEM_DEVICE);
        if (test_rank == resetting)
            CUDA_OK(cudaDeviceReset());
    }
    expect_traffic(MEM_POOL, MEM_DEVICE);
}

static void type_outlives_the_context_that_packed_it(void)
{
    MPI_Datatype type;
    MPI_Type_indexed(2, (int[]){1, 2}, (int[]){3, 0}, MPI_CHAR, &type);
    MPI_Type_commit(&type);
    for (int round = 0; round < 2; round++) {
        struct buffer data = buffer_from(MEM_DEVICE, "abcd", 4);
        struct buffer packed = buffer_new(MEM_DEVICE, 3);
        int position = 0;
        MPI_Pack(data.data, 1, type, packed.data, 3, &position, MPI_COMM_SELF);
        EXPECT_CONTENTS(&packed, "dab");
        CUDA_OK(cudaDeviceReset());
    }
    MPI_Type_free(&type);
}

/* The last case, so that MPI_Finalize follows the reset. */
static void sender_may_reset_as_soon_as_its_send_returns(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, LARGE);
    if (test_rank == 0) {
        buffer_fill(&buffer, 8);
        MPI_Send(buffer.data, LARGE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer.data, LARGE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT_PATTERN(&buffer, 8, LARGE);
    }
    CUDA_OK(cudaDeviceReset());
}

TEST_MAIN_THREADED(TEST_CASE(host_traffic_does_not_start_the_driver),
                   TEST_CASE(only_the_device_chosen_after_init_gets_a_context),
                   TEST_CASE(buffer_need_not_be_on_the_current_device),
                   TEST_CASE(thread_with_no_context_moves_anothers_buffer),
                   TEST_CASE(contexts_of_the_programs_own_may_come_and_go),
                   TEST_CASE(graph_capture_in_another_thread_survives),
                   TEST_CASE(traffic_carries_on_after_a_reset),
                   TEST_CASE(type_outlives_the_context_that_packed_it),
                   TEST_CASE(sender_may_reset_as_soon_as_its_send_returns))
