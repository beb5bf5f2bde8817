#include "device/user_stream.h"

#include "core/error.h"
#include "device/internal.h"

static CUresult device_of(CUcontext handle, CUdevice *device)
{
    CUresult result = driver.cuCtxPushCurrent(handle);
    if (result != CUDA_SUCCESS)
        return result;
    result = driver.cuCtxGetDevice(device);
    driver.cuCtxPopCurrent(&handle);
    return result;
}

int user_stream_open(void *handle, struct stream *stream)
{
    CUcontext context = NULL;
    CUdevice device = 0;
    if (!driver.loaded)
        return fail(MPI_ERR_OTHER, "info: names a CUDA stream, but there is no CUDA driver here");
    CUresult result = driver.cuStreamGetCtx(handle, &context);
    if (result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_NOT_INITIALIZED)
        return fail(MPI_ERR_OTHER, "info: names the default stream, but this thread has no CUDA "
                                   "context; call cudaSetDevice first");
    TRY(driver_check(result, "cuStreamGetCtx"));
    TRY(driver_check(device_of(context, &device), "cuCtxGetDevice"));
    *stream = (struct stream){.handle = handle};
    return context_find(context, device, &stream->context);
}

int user_stream_signal(struct stream *stream, _Atomic uint32_t *word, uint32_t value, bool hold)
{
    CUstreamBatchMemOpParams steps[] = {
        {.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                        .address = (CUdeviceptr)word,
                        .value = value}},
        {.waitValue = {.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32,
                       .address = (CUdeviceptr)word,
                       .flags = CU_STREAM_WAIT_VALUE_EQ}},
    };
    return driver_check(IN_CONTEXT(stream->context, driver.cuStreamBatchMemOp(
                                                        stream->handle, hold ? 2 : 1, steps, 0)),
                        "queueing on the program's stream");
}

void user_stream_await_all(struct context *context)
{
    if (context_is_alive(context))
        (void)IN_CONTEXT(context, driver.cuCtxSynchronize());
}

int user_stream_capture(struct stream *stream, struct graph_capture *capture)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    CUgraph graph = NULL;
    TRY(driver_check(
        IN_CONTEXT(stream->context,
                   driver.cuStreamGetCaptureInfo(stream->handle, &status, &id, &graph, NULL, NULL)),
        "cuStreamGetCaptureInfo"));
    if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
        return fail(MPI_ERR_OTHER, "the capture of the stream has been invalidated by an earlier "
                                   "call; end it, and see what cudaStreamEndCapture returns");
    bool active = status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
    *capture = (struct graph_capture){active, active ? id + 1 : 0, graph};
    return 0;
}

int user_stream_tie_to_graph(struct stream *stream, const struct graph_capture *capture,
                             void (*forget)(void *argument), void *argument)
{
    CUuserObject object;
    CUresult result =
        IN_CONTEXT(stream->context, driver.cuUserObjectCreate(&object, argument, forget, 1,
                                                              CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    if (result != CUDA_SUCCESS) {
        forget(argument);
        return driver_check(result, "cuUserObjectCreate");
    }
    result = IN_CONTEXT(stream->context, driver.cuGraphRetainUserObject(capture->graph, object, 1,
                                                                        CU_GRAPH_USER_OBJECT_MOVE));
    if (result != CUDA_SUCCESS)
        driver.cuUserObjectRelease(object, 1);
    return driver_check(result, "cuGraphRetainUserObject");
}
