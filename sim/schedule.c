#include "schedule.h"

#include <signal.h>
#include <stdalign.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "graph.h"
#include "settings.h"

static const uint64_t NEVER = UINT64_MAX;
static const uint64_t RETRY_NANOSECONDS = 200000;

struct work {
    struct work *next;
    uint64_t due;
    struct point after;
    CUresult (*run)(const void *data);
    CUhostFn function;
    void *argument;
    bool function_is_running;
    alignas(max_align_t) char data[];
};

struct stream *all_streams;

static pthread_cond_t work_finished = PTHREAD_COND_INITIALIZER;
static pthread_cond_t work_available = PTHREAD_COND_INITIALIZER;
static bool worker_started, worker_idle;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint64_t random_below(uint64_t limit)
{
    static uint64_t draws;
    uint64_t x = (settings.seed << 32 ^ settings.seed) + ++draws * 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return (x ^ x >> 31) % limit;
}

static bool reached(struct point point)
{
    return !point.stream || point.stream->done >= point.count;
}

/* The program's signals stay with the program's threads. */
static bool start_thread(void *(*body)(void *), void *argument)
{
    sigset_t blocked, previous;
    pthread_t thread;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    bool started = pthread_create(&thread, NULL, body, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

static void wake_worker(void)
{
    if (worker_idle)
        pthread_cond_signal(&work_available);
}

static void finish_first(struct stream *stream)
{
    struct work *work = stream->first;
    stream->first = work->next;
    stream->done++;
    free(work);
    pthread_cond_broadcast(&work_finished);
}

static void *run_host_function(void *argument)
{
    struct stream *stream = argument;
    pthread_mutex_lock(&driver_lock);
    struct work *work = stream->first;
    pthread_mutex_unlock(&driver_lock);
    in_host_function = true;
    work->function(work->argument);
    pthread_mutex_lock(&driver_lock);
    finish_first(stream);
    pthread_cond_signal(&work_available);
    pthread_mutex_unlock(&driver_lock);
    return NULL;
}

/* Runs the stream's first piece, or what that waits for. False if the stream is blocked. */
static bool step(struct stream *stream)
{
    while (!reached(stream->first->after))
        stream = stream->first->after.stream;
    struct work *work = stream->first;
    struct context *context = stream->worked_for;
    if (work->function_is_running)
        return false;
    if (work->function && !context->fault) {
        if (!start_thread(run_host_function, stream))
            misuse("cannot start a thread for a host function");
        work->function_is_running = true;
        return false;
    }
    if (work->run && !context->fault) {
        CUresult result = work->run(work->data);
        if (result == CUDA_ERROR_NOT_READY) {
            work->due = now() + RETRY_NANOSECONDS;
            return false;
        }
        context->fault = result;
    }
    finish_first(stream);
    return true;
}

static struct stream *soonest_stream(void)
{
    struct stream *soonest = NULL;
    for (struct stream *s = all_streams; s; s = s->next)
        if (s->first && !s->first->function_is_running && reached(s->first->after) &&
            (!soonest || s->first->due < soonest->first->due))
            soonest = s;
    return soonest;
}

static void sleep_until(uint64_t time)
{
    worker_idle = time == NEVER;
    if (worker_idle) {
        pthread_cond_wait(&work_available, &driver_lock);
    } else {
        struct timespec limit = {(time_t)(time / 1000000000), (long)(time % 1000000000)};
        pthread_cond_clockwait(&work_available, &driver_lock, CLOCK_MONOTONIC, &limit);
    }
    worker_idle = false;
}

static void *work_in_background(void *unused)
{
    pthread_setname_np(pthread_self(), "gpumpi-sim");
    pthread_mutex_lock(&driver_lock);
    while (driver_is_running()) {
        struct stream *stream = soonest_stream();
        if (stream && stream->first->due <= now())
            step(stream);
        else
            sleep_until(stream ? stream->first->due : NEVER);
    }
    pthread_mutex_unlock(&driver_lock);
    return unused;
}

static CUresult enqueue(struct stream *stream, const struct work *model, const void *data,
                        size_t bytes)
{
    if (stream->capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return graph_record(stream->graph, model->run, model->function, model->argument, data,
                            bytes);
    if (!worker_started)
        worker_started = start_thread(work_in_background, NULL);
    struct work *work = worker_started ? malloc(sizeof *work + bytes) : NULL;
    if (!work)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *work = *model;
    if (bytes)
        memcpy(work->data, data, bytes);
    uint64_t longest = settings.delay * 1000;
    work->due = now() + longest / 4 + random_below(longest - longest / 4 + 1);
    if (stream->first)
        stream->last->next = work;
    else
        stream->first = work;
    stream->last = work;
    stream->queued++;
    wake_worker();
    return CUDA_SUCCESS;
}

CUresult schedule_work(struct stream *stream, CUresult (*run)(const void *data), const void *data,
                       size_t bytes)
{
    return enqueue(stream, &(struct work){.run = run}, data, bytes);
}

CUresult schedule_host_function(struct stream *stream, CUhostFn function, void *argument)
{
    return enqueue(stream, &(struct work){.function = function, .argument = argument}, NULL, 0);
}

CUresult schedule_after(struct stream *stream, struct point point)
{
    /* A program that polls a busy stream must not lengthen it with every poll. */
    bool implied = stream->first && stream->last->after.stream == point.stream &&
                   stream->last->after.count >= point.count;
    if (reached(point) || point.stream == stream || implied)
        return CUDA_SUCCESS;
    return enqueue(stream, &(struct work){.after = point}, NULL, 0);
}

bool schedule_poll(struct point point)
{
    if (!reached(point) && random_below(4) == 0)
        step(point.stream);
    return reached(point);
}

void schedule_wait(struct point point)
{
    while (!reached(point))
        if (!step(point.stream))
            pthread_cond_wait(&work_finished, &driver_lock);
}

void schedule_wait_context(const struct context *context)
{
    /* In a seeded order first, so that streams which the program left unordered do race. */
    for (struct stream *s = all_streams; s; s = s->next)
        if (s->worked_for == context && s->first && random_below(2))
            schedule_wait(end_of(s));
    for (struct stream *s = all_streams; s; s = s->next)
        if (s->worked_for == context)
            schedule_wait(end_of(s));
}
