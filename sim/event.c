/* Events. They order work and tell whether it has ended; they keep no times. */
#include <stdlib.h>

#include "capture.h"
#include "stream.h"

enum {
    QUARANTINE = 256 /* destroyed records left alone, so that their handles are seen to be stale */
};

struct event {
    struct owner owner; /* zeroed once destroyed */
    struct point point;
    bool captured; /* last recorded on a stream that was being captured */
    struct event *next_destroyed;
};

static struct event *oldest_destroyed, *newest_destroyed;
static size_t destroyed;

static struct event *event_of(CUevent handle)
{
    struct event *event = (struct event *)handle;
    if (event && !owner_is_alive(event->owner))
        misuse(event->owner.context ? "the event's context was destroyed or reset"
                                    : "the event was destroyed");
    return event;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct event *event = oldest_destroyed;
    if (Flags & CU_EVENT_INTERPROCESS)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (destroyed > QUARANTINE) {
        oldest_destroyed = event->next_destroyed;
        destroyed--;
    } else {
        event = malloc(sizeof *event);
    }
    if (!event)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *event = (struct event){.owner = owned_by(call.context)};
    *phEvent = (CUevent)event;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent)
{
    DRIVER_CALL(NEEDS_INIT);
    struct event *event = event_of(hEvent);
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    *event = (struct event){0};
    if (destroyed++)
        newest_destroyed->next_destroyed = event;
    else
        oldest_destroyed = event;
    newest_destroyed = event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    DRIVER_CALL(NEEDS_INIT);
    struct event *event = event_of(hEvent);
    struct stream *stream;
    TRY(stream_use(hStream, &stream));
    if (!event || event->owner.context != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    event->point = end_of(stream);
    event->captured = stream->capture != CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent)
{
    DRIVER_CALL(NEEDS_INIT);
    struct context *context = context_of_handle(hCtx);
    struct event *event = event_of(hEvent);
    if (!event || event->owner.context != context)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(capture_check_device_wait(context));
    return streams_join(context, &event->point);
}

CUresult cuEventQuery(CUevent hEvent)
{
    DRIVER_CALL(NEEDS_NO_CAPTURE);
    struct event *event = event_of(hEvent);
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    return schedule_poll(event->point) ? event->owner.context->fault : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    DRIVER_CALL(NEEDS_NO_CAPTURE);
    struct event *event = event_of(hEvent);
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    struct context *context = event->owner.context;
    schedule_wait(event->point);
    return context->fault;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    DRIVER_CALL(NEEDS_INIT);
    struct event *event = event_of(hEvent);
    struct stream *stream;
    (void)Flags;
    TRY(stream_use(hStream, &stream));
    /* This would fork the capture, and graphs here are straight lines. */
    if (event && event->captured && event->point.stream != stream)
        return CUDA_ERROR_NOT_SUPPORTED;
    return event ? schedule_after(stream, event->point) : CUDA_ERROR_INVALID_HANDLE;
}
