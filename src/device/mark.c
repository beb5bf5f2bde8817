/* Marks are CUDA events. Recording one takes about 0.1 us but asking about one takes 1.4 us, so
 * each stream remembers the latest answers, which also hold for the marks before and after.
 */
#include <stdlib.h>

#include "core/error.h"
#include "core/job.h"
#include "core/report.h"
#include "core/settings.h"
#include "device/internal.h"
#include "device/stream.h"

/* How long "not ready" is taken to hold for later marks on the same stream. */
#define STALL_MEMORY 2e-6

/* No copy ends this soon after it was queued, and the CPU may have more to queue meanwhile. */
#define QUICKEST_COPY 4e-6

struct event {
    CUevent handle;
    struct stream *stream;
    uint64_t number;
    struct event *next;
};

static CUresult record(struct stream *stream, struct event *event)
{
    CUresult result = CUDA_SUCCESS;
    if (!event->handle)
        result = driver.cuEventCreate(&event->handle, CU_EVENT_DISABLE_TIMING);
    if (result != CUDA_SUCCESS) {
        event->handle = NULL;
        return result;
    }
    return driver.cuEventRecord(event->handle, stream->handle);
}

static int mark_locked(struct stream *stream, struct mark *mark)
{
    struct context *context = stream->context;
    struct event *event = context->idle_events;
    if (event)
        context->idle_events = event->next;
    else if (!(event = calloc(1, sizeof *event)))
        return fail_no_memory();
    event->stream = stream;
    event->number = ++stream->marked;
    mark->event = event;
    int error = driver_check(IN_CONTEXT(context, record(stream, event)), "cuEventRecord");
    stream->newest = event;
    stream->marked_at = stream == &context->legacy ? 0 : job_clock();
    if (error)
        mark_drop(mark);
    return error;
}

int stream_mark(struct stream *stream, struct mark *mark)
{
    *mark = (struct mark){0};
    job_lock();
    int error = mark_locked(stream, mark);
    job_unlock();
    return error;
}

void mark_drop(struct mark *mark)
{
    struct event *event = mark->event;
    if (!event)
        return;
    job_lock();
    if (event->stream->newest == event)
        event->stream->newest = NULL;
    event->next = event->stream->context->idle_events;
    event->stream->context->idle_events = event;
    job_unlock();
    mark->event = NULL;
}

static CUresult ask(const struct event *event)
{
    struct stream *stream = event->stream;
    CUresult result = IN_CONTEXT(stream->context, driver.cuEventQuery(event->handle));
    if (result == CUDA_SUCCESS) {
        stream->passed = event->number;
    } else {
        stream->stalled = event->number;
        stream->stalled_at = job_clock();
    }
    return result;
}

static CUresult query_locked(const struct event *event)
{
    struct stream *stream = event->stream;
    if (event->number <= stream->passed)
        return CUDA_SUCCESS;
    double now = job_clock();
    bool stalled = stream->stalled > stream->passed && now - stream->stalled_at < STALL_MEMORY;
    if (now - stream->marked_at < QUICKEST_COPY || (stalled && event->number > stream->stalled))
        return CUDA_ERROR_NOT_READY;
    /* With several marks behind this one, a single answer may well settle them all. */
    if (!stalled && stream->newest && stream->newest->number > event->number + 1 &&
        ask(stream->newest) == CUDA_SUCCESS)
        return CUDA_SUCCESS;
    return ask(event);
}

int mark_poll(struct mark *mark)
{
    if (mark_passed(mark))
        return 0;
    job_lock();
    struct stream *stream = mark->event->stream;
    bool waited_for = stream == &stream->context->legacy && stream->stalled == mark->event->number;
    double since = stream->stalled_at;
    CUresult result = query_locked(mark->event);
    job_unlock();
    if (waited_for)
        report_user_wait(job_clock() - since);
    if (result == CUDA_ERROR_NOT_READY)
        return 0;
    mark_drop(mark);
    return driver_check(result, "work on the GPU");
}

int mark_wait(struct mark *mark)
{
    for (unsigned turns = 0; !mark_passed(mark); job_relax(&turns))
        TRY(mark_poll(mark));
    return 0;
}

int stream_follow(struct stream *stream, const struct mark *mark)
{
    if (mark_passed(mark))
        return 0;
    return driver_check(IN_CONTEXT(stream->context, driver.cuStreamWaitEvent(
                                                        stream->handle, mark->event->handle, 0)),
                        "cuStreamWaitEvent");
}

/* While a blocking stream is being captured, any use of the legacy stream would ruin the graph. */
static bool legacy_is_off_limits(struct context *context)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = IN_CONTEXT(context, driver.cuStreamIsCapturing(CU_STREAM_LEGACY, &status));
    return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

int mark_user_work(struct context *context, struct mark *mark)
{
    *mark = (struct mark){0};
    if (settings.sync == SYNC_DEVICE) {
        double start = job_clock();
        CUresult result = IN_CONTEXT(context, driver.cuCtxSynchronize());
        report_user_wait(job_clock() - start);
        return driver_check(result, "waiting for the device (GPUMPI_SYNC=device)");
    }
    if (settings.sync == SYNC_NONE || legacy_is_off_limits(context))
        return 0;
    return stream_mark(&context->legacy, mark);
}

int context_await_user_work(struct context *context)
{
    struct mark mark;
    TRY(mark_user_work(context, &mark));
    return mark_wait(&mark);
}

void mark_close(struct context *context)
{
    while (context->idle_events) {
        struct event *event = context->idle_events;
        context->idle_events = event->next;
        if (event->handle)
            driver.cuEventDestroy(event->handle);
        free(event);
    }
}
