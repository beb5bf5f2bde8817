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
    struct mark rest; /* what mark_join has put behind it */
    struct event *next;
};

static _Atomic uint64_t *counter_of(const struct stream *stream)
{
    return &stream->context->counters->streams[stream - stream->context->streams].passed;
}

static void map_counters(struct context *context)
{
    size_t page = (size_t)getpagesize();
    char *at = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (at == MAP_FAILED)
        return;
    pin_place(at, page, context);
    struct counters *counters = (struct counters *)at;
    counters->pin = (struct pin){.at = at, .bytes = page};
    context->counters = counters;
}

static bool has_counters(struct context *context)
{
    if (!context->counters) {
        device_lock();
        if (!context->counters)
            map_counters(context);
        device_unlock();
    }
    struct pin *pin = context->counters ? &context->counters->pin : NULL;
    return pin && (pin->owner || (pin_is_worth_trying(pin) && pin_ensure(pin, context)));
}

void mark_warm_up(struct context *context)
{
    has_counters(context);
}

static bool is_the_programs(const struct stream *stream)
{
    const struct context *context = stream->context;
    return stream == &context->legacy || stream == &context->per_thread ||
           stream == &context->all_streams;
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
    if (stream == &stream->context->all_streams)
        return driver.cuCtxRecordEvent(stream->context->handle, event->handle);
    return driver.cuEventRecord(event->handle, stream->handle);
}

static int mark_locked(struct stream *stream, bool counts, struct mark *mark)
{
    struct context *context = stream->context;
    uint64_t number = ++stream->marked;
    if (counts && signal_write(stream, (void *)counter_of(stream), &number, sizeof number)) {
        *mark = (struct mark){stream, number, NULL, job_clock() + OVERDUE_SECONDS};
        return 0;
    }

    struct event *event = context->idle_events;
    if (event)
        context->idle_events = event->next;
    else if (!(event = calloc(1, sizeof *event)))
        return fail_no_memory();
    event->number = number;
    event->rest = (struct mark){0};
    *mark = (struct mark){stream, number, event, 0};
    CUresult result = IN_CONTEXT(context, record(stream, event));
    stream->newest = event;
    if (result != CUDA_SUCCESS)
        mark_drop(mark);
    /* mark_all_streams has another way. */
    return stream == &context->all_streams ? 0 : driver_check(result, "cuEventRecord");
}

static int make_mark(struct stream *stream, bool counts, struct mark *mark)
{
    device_lock();
    int error = mark_locked(stream, counts, mark);
    device_unlock();
    return error;
}

int stream_mark(struct stream *stream, struct mark *mark)
{
    *mark = (struct mark){0};
    return make_mark(stream, !is_the_programs(stream) && has_counters(stream->context), mark);
}

int stream_mark_event(struct stream *stream, struct mark *mark)
{
    *mark = (struct mark){0};
    return make_mark(stream, false, mark);
}

static void drop_first_part(struct mark *mark)
{
    struct event *event = mark->event;
    struct stream *stream = mark->stream;
    *mark = event ? event->rest : (struct mark){0};
    if (!event)
        return;
    device_lock();
    if (stream->newest == event)
        stream->newest = NULL;
    event->next = stream->context->idle_events;
    stream->context->idle_events = event;
    device_unlock();
}

void mark_drop(struct mark *mark)
{
    while (!mark_passed(mark))
        drop_first_part(mark);
}

/* A later mark covers an earlier one, unless each thread has its own stream. Threads may join
 * theirs in any order. */
void mark_join(struct mark *mark, struct mark *other)
{
    if (mark_passed(other))
        return;
    while (!mark_passed(mark)) {
        if (mark->stream == other->stream && other->stream != &other->stream->context->per_thread &&
            mark->number < other->number)
            drop_first_part(mark);
        else
            mark = &mark->event->rest;
    }
    *mark = *other;
    *other = (struct mark){0};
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
    /* This one stands for a stream of each thread, so its marks say nothing of each other. */
    if (stream == &stream->context->per_thread)
        return ask(stream, event);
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

static CUresult query_first_part(const struct mark *mark)
{
    struct stream *stream = mark->stream;
    device_lock();
    bool waited_for = is_the_programs(stream) && stream->stalled == mark->number;
    double since = stream->stalled_at;
    CUresult result = query_locked(stream, mark->event);
    device_unlock();
    if (waited_for)
        report_user_wait(job_clock() - since);
    return result;
}

static int poll_events(struct mark *mark)
{
    CUresult result = CUDA_SUCCESS;
    while (!mark_passed(mark) && (result = query_first_part(mark)) == CUDA_SUCCESS)
        drop_first_part(mark);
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
    return mark->event ? poll_events(mark) : poll_counter(mark);
}

int mark_poll_briefly(struct mark *mark)
{
    double deadline = job_clock() + IDLE_GPU_SECONDS;
    for (bool late = false; !late && !mark_passed(mark);) {
        late = job_clock() > deadline;
        TRY(mark_poll(mark));
    }
    return 0;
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
    for (; !mark_passed(mark); mark = &mark->event->rest)
        TRY(driver_check(IN_CONTEXT(stream->context, driver.cuStreamWaitEvent(
                                                         stream->handle, mark->event->handle, 0)),
                         "cuStreamWaitEvent"));
    return 0;
}

/* While a blocking stream is being captured, any use of the legacy stream would ruin the graph. */
bool stream_is_off_limits(const struct stream *stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result =
        IN_CONTEXT(stream->context, driver.cuStreamIsCapturing(stream->handle, &status));
    return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static _Thread_local enum sync_mode threads_mode = SYNC_UNSET, calls_mode = SYNC_UNSET;

enum sync_mode user_work_choose(enum sync_mode mode)
{
    enum sync_mode previous = threads_mode;
    threads_mode = mode;
    return previous;
}

enum sync_mode user_work_choose_for_call(enum sync_mode mode)
{
    enum sync_mode previous = calls_mode;
    calls_mode = mode;
    return previous;
}

static enum sync_mode mode_in_force(void)
{
    if (threads_mode != SYNC_UNSET)
        return threads_mode;
    return calls_mode != SYNC_UNSET ? calls_mode : settings.sync;
}

/* Where the driver will not record an event on a context, as before 12.5, this has to wait. */
static int mark_all_streams(struct context *context, struct mark *mark)
{
    if (driver.cuCtxRecordEvent)
        TRY(stream_mark(&context->all_streams, mark));
    if (!mark_passed(mark))
        return 0;
    double start = job_clock();
    CUresult result = IN_CONTEXT(context, driver.cuCtxSynchronize());
    report_user_wait(job_clock() - start);
    return driver_check(result, "waiting for the device (GPUMPI_SYNC=device)");
}

int mark_user_work(struct context *context, struct mark *mark)
{
    enum sync_mode mode = mode_in_force();
    *mark = (struct mark){0};
    if (mode == SYNC_DEVICE)
        return mark_all_streams(context, mark);
    /* Work on the legacy stream follows that of every blocking stream. Work on a thread's default
     * stream follows only its own and the legacy stream's. */
    struct stream *stream = mode == SYNC_NARROW ? &context->per_thread : &context->legacy;
    if (mode == SYNC_NONE || stream_is_off_limits(stream))
        return 0;
    return stream_mark(stream, mark);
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
