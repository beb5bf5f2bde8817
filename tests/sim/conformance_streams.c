/* The order of work, and graph capture. */
#include <pthread.h>
#include <stdatomic.h>

#include "conformance.h"

void work_advances_by_itself(void)
{
    use_gpu();
    atomic_int *words = new_pages(MIB);
    CUdeviceptr device = new_device_memory(4);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUDA_OK(cuMemHostRegister(words, MIB, CU_MEMHOSTREGISTER_PORTABLE));
    CUDA_OK(cuMemsetD32Async(device, 7, 1, stream));
    CUDA_OK(cuStreamSynchronize(stream));
    struct hold *hold = stream_hold(new_stream(CU_STREAM_NON_BLOCKING), 20);
    CUDA_OK(cuMemcpyDtoHAsync(&words[1], device, 4, stream));
    CUDA_OK(cuStreamWriteValue32(stream, (uintptr_t)&words[0], 1, 0));
    for (int i = 0; i < 10000 && !words[0]; i++)
        test_sleep(0.001);
    EXPECT_EQ(words[0], 1);
    EXPECT_EQ(words[1], 7);

    CUstreamBatchMemOpParams stores[] = {
        {.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                        .address = device,
                        .value = 8}},
        {.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_64,
                        .address = (uintptr_t)&words[2],
                        .value64 = (cuuint64_t)9 << 32}}};
    CUDA_OK(cuStreamBatchMemOp(stream, LENGTH(stores), stores, 0));
    CUDA_OK(cuMemcpyDtoHAsync(&words[1], device, 4, stream));
    CUDA_OK(cuStreamSynchronize(stream));
    EXPECT_EQ(words[1], 8);
    EXPECT_EQ(words[3], 9);
    EXPECT(stream_release(hold));
}

/* Whether work queued now on `later` is kept waiting by a busy `earlier`. */
static bool waits_for(CUstream later, CUstream earlier, CUevent link)
{
    CUevent event = new_event();
    struct hold *hold = stream_hold(earlier, 20);
    if (link) {
        CUDA_OK(cuEventRecord(link, earlier));
        CUDA_OK(cuStreamWaitEvent(later, link, 0));
    }
    CUDA_OK(cuEventRecord(event, later));
    for (int i = 0; i < 100 && cuEventQuery(event) == CUDA_ERROR_NOT_READY; i++)
        test_sleep(0.001);
    bool waited = cuEventQuery(event) == CUDA_ERROR_NOT_READY;
    EXPECT(stream_release(hold));
    CUDA_OK(cuEventSynchronize(event));
    return waited;
}

void legacy_stream_orders_blocking_streams_only(void)
{
    use_gpu();
    CUstream blocking = new_stream(CU_STREAM_DEFAULT);
    CUstream independent = new_stream(CU_STREAM_NON_BLOCKING);
    EXPECT(waits_for(CU_STREAM_LEGACY, blocking, NULL));
    EXPECT(waits_for(CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, NULL));
    EXPECT(waits_for(blocking, CU_STREAM_LEGACY, NULL));
    EXPECT(!waits_for(independent, CU_STREAM_LEGACY, NULL));
    EXPECT(!waits_for(CU_STREAM_LEGACY, independent, NULL));

    struct hold *hold = stream_hold(blocking, 20);
    RETURNS(cuStreamQuery(blocking), ERROR_NOT_READY);
    RETURNS(cuStreamQuery(CU_STREAM_LEGACY), ERROR_NOT_READY);
    EXPECT(stream_release(hold));
}

void events_order_streams(void)
{
    use_gpu();
    CUevent event = new_event();
    RETURNS(cuEventQuery(event), SUCCESS);
    EXPECT(
        waits_for(new_stream(CU_STREAM_NON_BLOCKING), new_stream(CU_STREAM_NON_BLOCKING), event));
}

static void set_late(void *flag)
{
    test_sleep(0.05);
    *(atomic_bool *)flag = true;
}

void releasing_memory_waits_for_every_stream(void)
{
    use_gpu();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr device = new_device_memory(4 * MIB);
    void *pages = new_pages(MIB);
    static atomic_bool before_free, before_unregister, before_synchronize;
    CUDA_OK(cuMemHostRegister(pages, MIB, CU_MEMHOSTREGISTER_PORTABLE));
    CUDA_OK(cuLaunchHostFunc(stream, set_late, &before_free));
    CUDA_OK(cuMemFree(device));
    EXPECT(before_free);
    CUDA_OK(cuLaunchHostFunc(stream, set_late, &before_unregister));
    CUDA_OK(cuMemHostUnregister(pages));
    EXPECT(before_unregister);
    CUDA_OK(cuLaunchHostFunc(stream, set_late, &before_synchronize));
    CUDA_OK(cuCtxSynchronize());
    EXPECT(before_synchronize);
}

/* Whether `call` returns only once a busy stream that it has nothing to do with has ended. */
#define EXPECT_WAITS(call, waits)                                                                  \
    do {                                                                                           \
        struct hold *hold = stream_hold(busy, (waits) ? 0.1 : 1);                                  \
        test_context("%s", #call);                                                                 \
        CUDA_OK(call);                                                                             \
        EXPECT_EQ(!stream_release(hold), waits);                                                   \
    } while (0)

void setting_up_seldom_waits_for_other_streams(void)
{
    use_gpu();
    CUstream busy = new_stream(CU_STREAM_NON_BLOCKING);
    CUstream stream;
    CUevent event;
    CUdeviceptr own, theirs;
    CUipcMemHandle handle;
    CUmodule module;
    CUfunction gather;
    EXPECT_WAITS(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), false);
    EXPECT_WAITS(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), false);
    EXPECT_WAITS(cuMemHostRegister(new_pages(MIB), MIB, CU_MEMHOSTREGISTER_PORTABLE), false);
    EXPECT_WAITS(cuMemAlloc(&own, 64 * MIB), false);
    EXPECT_WAITS(cuIpcGetMemHandle(&handle, own), false);
    MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, 1 - test_rank, 0, 1 - test_rank, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_WAITS(cuIpcOpenMemHandle(&theirs, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS), false);
    EXPECT_WAITS(cuIpcCloseMemHandle(theirs), true);
    EXPECT_WAITS(cuModuleLoadData(&module, gather_image), true);
    EXPECT_WAITS(cuModuleGetFunction(&gather, module, "sim_gather"), false);
    EXPECT_WAITS(launch_gather(gather, own, own, stream), false);
    EXPECT_WAITS(cuStreamSynchronize(stream), false);
    MPI_Barrier(MPI_COMM_WORLD);
}

enum action {
    ALLOCATE,
    REGISTER,
    QUERY_EVENT,
    QUERY_STREAM,
    WAIT_FOR_STREAM,
    WAIT_FOR_DEVICE,
    ACTIONS
};

struct bystander {
    enum action action;
    CUstreamCaptureMode mode;
    CUstream stream;
    CUevent event;
    CUresult result;
};

static CUresult act(const struct bystander *bystander)
{
    CUdeviceptr pointer;
    switch (bystander->action) {
    case ALLOCATE:
        return cuMemAlloc(&pointer, 8);
    case REGISTER:
        return cuMemHostRegister(new_pages(64 * KIB), 64 * KIB, 0);
    case QUERY_EVENT:
        return cuEventQuery(bystander->event);
    case QUERY_STREAM:
        return cuStreamQuery(bystander->stream);
    case WAIT_FOR_STREAM:
        return cuStreamSynchronize(bystander->stream);
    default:
        return cuCtxSynchronize();
    }
}

static void *stand_by(void *argument)
{
    struct bystander *bystander = argument;
    use_gpu();
    CUDA_OK(cuThreadExchangeStreamCaptureMode(&bystander->mode));
    bystander->result = act(bystander);
    return NULL;
}

void capture_forbids_unsafe_calls(void)
{
    use_gpu();
    CUstream captured = new_stream(CU_STREAM_NON_BLOCKING);
    struct bystander bystander = {.stream = new_stream(CU_STREAM_NON_BLOCKING),
                                  .event = new_event()};
    CUDA_OK(cuEventRecord(bystander.event, bystander.stream));
    CUDA_OK(cuCtxSynchronize());
    for (int i = 0; i < 2 * ACTIONS; i++) {
        bool relaxed = i % 2;
        pthread_t thread;
        CUgraph graph;
        bystander.action = i / 2;
        bystander.mode = relaxed ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_GLOBAL;
        test_context("action %d, relaxed %d", bystander.action, relaxed);
        CUDA_OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
        CUDA_OK(pthread_create(&thread, NULL, stand_by, &bystander));
        CUDA_OK(pthread_join(thread, NULL));
        bool safe = relaxed && bystander.action != WAIT_FOR_DEVICE;
        EXPECT_EQ(bystander.result, safe ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        EXPECT_EQ(cuStreamEndCapture(captured, &graph),
                  safe ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    }
}

void capture_hides_the_legacy_stream(void)
{
    use_gpu();
    CUstream captured = new_stream(CU_STREAM_DEFAULT);
    CUevent event = new_event();
    CUstreamCaptureStatus status;
    CUgraph graph;
    CUDA_OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_RELAXED));
    RETURNS(cuStreamIsCapturing(CU_STREAM_LEGACY, &status), ERROR_STREAM_CAPTURE_IMPLICIT);
    RETURNS(cuStreamIsCapturing(captured, &status), SUCCESS);
    EXPECT_EQ(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    RETURNS(cuEventRecord(event, CU_STREAM_LEGACY), ERROR_STREAM_CAPTURE_IMPLICIT);
    RETURNS(cuStreamEndCapture(captured, &graph), ERROR_STREAM_CAPTURE_INVALIDATED);
}
