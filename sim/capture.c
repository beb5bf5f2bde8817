#include "capture.h"

#include "graph.h"

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static bool is_capturing(const struct stream *stream)
{
    return stream->capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

static CUresult spoil(struct stream *stream, CUresult result)
{
    stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return result;
}

static bool forbids_unsafe_calls(const struct stream *stream)
{
    if (pthread_equal(stream->capturer, pthread_self()))
        return stream->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult capture_check_unsafe_call(void)
{
    if (thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        for (struct stream *s = all_streams; s; s = s->next)
            if (is_capturing(s) && forbids_unsafe_calls(s))
                return spoil(s, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return CUDA_SUCCESS;
}

/* A capturing stream that the given one would wait for implicitly. */
static struct stream *implicit_capture(const struct stream *stream)
{
    if (stream->legacy)
        for (struct stream *s = all_streams; s; s = s->next)
            if (s->context == stream->context && s->blocking && is_capturing(s))
                return s;
    return NULL;
}

CUresult capture_check_use(struct stream *stream)
{
    struct stream *other = implicit_capture(stream);
    if (other)
        return spoil(other, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    return stream->capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED
               ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
               : CUDA_SUCCESS;
}

CUresult capture_check_wait(struct stream *stream)
{
    return is_capturing(stream) ? spoil(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
                                : CUDA_SUCCESS;
}

CUresult capture_check_device_wait(const struct context *context)
{
    for (struct stream *s = all_streams; s; s = s->next)
        if (s->context == context)
            TRY(capture_check_wait(s));
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    DRIVER_CALL(NEEDS_INIT);
    CUstreamCaptureMode previous = thread_mode;
    if (*mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_ERROR_INVALID_VALUE;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    DRIVER_CALL(NEEDS_INIT);
    struct stream *stream;
    TRY(stream_find(hStream, &stream));
    if (stream->legacy)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (is_capturing(stream))
        return CUDA_ERROR_ILLEGAL_STATE;
    TRY(graph_create(&stream->graph));
    stream->capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    stream->capture_mode = mode;
    stream->capturer = pthread_self();
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    DRIVER_CALL(NEEDS_INIT);
    struct stream *stream;
    TRY(stream_find(hStream, &stream));
    if (!is_capturing(stream))
        return CUDA_ERROR_ILLEGAL_STATE;
    if (stream->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(stream->capturer, pthread_self()))
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    bool intact = stream->capture == CU_STREAM_CAPTURE_STATUS_ACTIVE;
    stream->capture = CU_STREAM_CAPTURE_STATUS_NONE;
    *phGraph = intact ? (CUgraph)stream->graph : NULL;
    if (!intact)
        graph_release(stream->graph);
    return intact ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    DRIVER_CALL(NEEDS_INIT);
    struct stream *stream;
    TRY(stream_find(hStream, &stream));
    *captureStatus = stream->capture;
    return implicit_capture(stream) ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
}

/* The form that every driver from 12.0 on has. The headers of CUDA 13 declare only a later one. */
CUresult cuStreamGetCaptureInfo_v2(CUstream hStream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies,
                                   size_t *dependency_count)
{
    DRIVER_CALL(NEEDS_INIT);
    struct stream *stream;
    TRY(stream_find(hStream, &stream));
    if (dependencies || dependency_count)
        return CUDA_ERROR_NOT_SUPPORTED;
    *status = stream->capture;
    if (is_capturing(stream) && id)
        *id = graph_id(stream->graph);
    if (is_capturing(stream) && graph)
        *graph = (CUgraph)stream->graph;
    return implicit_capture(stream) ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
}
