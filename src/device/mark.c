/* A mark on one of gpumpi's streams is a number that the GPU writes to a counter in pinned memory,
 * which costs nothing to poll. On the default stream, and without pinned memory, it is a CUDA
 * event. Asking about a pending event takes 1.4 us, so each stream remembers the latest answers,
 * which also hold for the marks before and after.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/error.h"
#include "core/job.h"
#include "core/report.h"
#include "core/settings.h"
#include "device/internal.h"
#include "device/pin.h"
#include "device/signal.h"
#include "device/stream.h"

/* How long "not ready" is taken to hold for later marks on the same stream. */
#define STALL_MEMORY 2e-6

/* A counter never moves if the GPU has faulted, so after this long the driver is asked too. */
#define OVERDUE_SECONDS 200e-6

/* It has a page to itself. */
struct counters {
    struct {
        _Alignas(64) _Atomic uint64_t passed;
    } streams[STREAM_COUNT];
    struct pin pin;
};

struct event {
    CUevent handle;
    uint64_t number;
    struct event *next;
};

static _Atomic uint64_t *counter_of(const struct stream *stream)
{
    return &stream->context->counters->streams[stream - stream->context->streams].passed;
}

static bool has_counters(struct context *context)
{
    if (!context->counters) {
        size_t page = (size_t)getpagesize();
        char *at = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (at == MAP_FAILED)
            return false;
        context->counters = (struct counters *)at;
        context->counters->pin = (struct pin){.at = at, .bytes = page};
        if (pin_has_room(page))
            pin_ensure(&context->counters->pin, context);
    }
    return context->counters->pin.owner != NULL;
}

void mark_warm_up(struct context *context)
{
    job_lock();
    has_counters(context);
    job_unlock();
}

static bool count(struct stream *stream, uint64_t number)
{
    return stream != &stream->context->legacy && has_counters(stream->context) &&
           signal_write(stream, (void *)counter_of(stream), &number, sizeof number);
}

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
    uint64_t number = ++stream->marked;
    if (count(stream, number)) {
        *mark = (struct mark){stream, number, NULL, job_clock() + OVERDUE_SECONDS};
        return 0;
    }

    struct event *event = context->idle_events;
    if (event)
        context->idle_events = event->next;
    else if (!(event = calloc(1, sizeof *event)))
        return fail_no_memory();
    event->number = number;
    *mark = (struct mark){stream, number, event, 0};
    int error = driver_check(IN_CONTEXT(context, record(stream, event)), "cuEventRecord");
    stream->newest = event;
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
    if (event) {
        job_lock();
        if (mark->stream->newest == event)
            mark->stream->newest = NULL;
        event->next = mark->stream->context->idle_events;
        mark->stream->context->idle_events = event;
        job_unlock();
    }
    *mark = (struct mark){0};
}

static CUresult ask(struct stream *stream, const struct event *event)
{
    CUresult result = IN_CONTEXT(stream->context, driver.cuEventQuery(event->handle));
    if (result == CUDA_SUCCESS) {
        stream->passed = event->number;
    } else {
        stream->stalled = event->number;
        stream->stalled_at = job_clock();
    }
    return result;
}

static CUresult query_locked(struct stream *stream, const struct event *event)
{
    if (event->number <= stream->passed)
        return CUDA_SUCCESS;
    bool stalled =
        stream->stalled > stream->passed && job_clock() - stream->stalled_at < STALL_MEMORY;
    if (stalled && event->number > stream->stalled)
        return CUDA_ERROR_NOT_READY;
    /* With several marks behind this one, a single answer may well settle them all. */
    if (!stalled && stream->newest && stream->newest->number > event->number + 1 &&
        ask(stream, stream->newest) == CUDA_SUCCESS)
        return CUDA_SUCCESS;
    return ask(stream, event);
}

static int poll_event(struct mark *mark)
{
    struct stream *stream = mark->stream;
    job_lock();
    bool waited_for = stream == &stream->context->legacy && stream->stalled == mark->number;
    double since = stream->stalled_at;
    CUresult result = query_locked(stream, mark->event);
    job_unlock();
    if (waited_for)
        report_user_wait(job_clock() - since);
    if (result == CUDA_ERROR_NOT_READY)
        return 0;
    mark_drop(mark);
    return driver_check(result, "work on the GPU");
}

static int poll_counter(struct mark *mark)
{
    bool passed = *counter_of(mark->stream) >= mark->number;
    int error = passed || job_clock() < mark->overdue_at ? 0 : stream_check_now(mark->stream);
    if (passed || error)
        mark_drop(mark);
    return error;
}

int mark_poll(struct mark *mark)
{
    if (mark_passed(mark))
        return 0;
    return mark->event ? poll_event(mark) : poll_counter(mark);
}

int mark_wait(struct mark *mark)
{
    for (unsigned turns = 0; !mark_passed(mark); job_relax(&turns))
        TRY(mark_poll(mark));
    return 0;
}

int stream_finish(struct stream *stream)
{
    struct mark mark;
    int error = stream_mark(stream, &mark);
    if (!error)
        error = mark_wait(&mark);
    return error ? error_first(error, stream_wait(stream)) : 0;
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

void mark_abandon(struct context *context)
{
    if (context->counters)
        pin_release(&context->counters->pin);
}

void mark_close(struct context *context)
{
    mark_abandon(context);
    while (context->idle_events) {
        struct event *event = context->idle_events;
        context->idle_events = event->next;
        if (event->handle)
            driver.cuEventDestroy(event->handle);
        free(event);
    }
}
