#include "enqueue/proxy.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/job.h"

/* Nothing can wake the thread when the GPU reaches a step, so it polls. Once nothing has happened
 * for a while it naps, for a small share of that time. */
#define SECONDS_BEFORE_NAPPING 2e-3
#define NAP_SHARE (1.0 / 64)
#define LONGEST_NAP_SECONDS 1e-3

struct proxy {
    struct stream stream;
    pthread_mutex_t enqueuing; /* keeps the program's threads apart */
    struct sequence *direct;
    pthread_mutex_t mutex; /* guards changes to `captured`, and going to sleep */
    struct sequence *_Atomic captured;
    pthread_cond_t woken;
    atomic_bool asleep;
    atomic_int references;
    atomic_bool stopping;      /* The GPU will announce nothing more. */
    LIST_HEAD(, task) running; /* the thread's own */
    LIST_ENTRY(proxy) link;
};

static LIST_HEAD(, proxy) proxies; /* under the job lock */
static bool finalize_is_arranged;

static void start_tasks(struct proxy *proxy, const struct sequence_step *step)
{
    for (int index = 0; index < step->count; index++) {
        struct task *task = step->entries[index].task;
        if (task->state == TASK_RUNNING) {
            failure_keep(&task->request.origin, task->communicator, proxy,
                         fail(MPI_ERR_REQUEST, "request: was started on the stream while still "
                                               "active; enqueue a wait for it first"));
            continue;
        }
        task_start(task, proxy);
        if (task->state == TASK_RUNNING) {
            task_hold(task);
            LIST_INSERT_HEAD(&proxy->running, task, running);
        }
    }
}

static void poll_tasks(struct proxy *proxy)
{
    for (struct task *task = LIST_FIRST(&proxy->running), *next; task; task = next) {
        next = LIST_NEXT(task, running);
        if (task_poll(task, proxy)) {
            LIST_REMOVE(task, running);
            task_release(task);
        }
    }
}

static bool conclude_tasks(const struct sequence_step *step)
{
    bool ended = true;
    for (int index = 0; index < step->count; index++) {
        if (step->entries[index].task->state == TASK_RUNNING) {
            task_watch(step->entries[index].task);
            ended = false;
        }
    }
    for (int index = 0; ended && index < step->count; index++)
        task_conclude(step->entries[index].task, step->entries[index].status);
    return ended;
}

static void begin_step(struct proxy *proxy, struct sequence *sequence)
{
    if (sequence->gated)
        task_shut_gates(sequence->gated);
    sequence->gated = NULL;
    if (sequence->current->actions & SEQUENCE_STARTS)
        start_tasks(proxy, sequence->current);
    if (sequence->current->actions & SEQUENCE_OPENS_GATES)
        sequence->gated = sequence->current->entries[0].task;
}

static bool step_may_end(const struct sequence *sequence)
{
    if (sequence->current->actions & SEQUENCE_OPENS_GATES)
        return task_open_gates(sequence->gated);
    return !(sequence->current->actions & SEQUENCE_WAITS) || conclude_tasks(sequence->current);
}

/* Carries out what the stream has reached. Returns whether there was anything. */
static bool advance(struct proxy *proxy, struct sequence *sequence)
{
    for (bool busy = false;; busy = true) {
        if (sequence_take(sequence))
            begin_step(proxy, sequence);
        if (!sequence->current)
            return busy;
        if (!step_may_end(sequence))
            return true;
        /* Ended ahead of the stream, so that the program's MPI_Comm_free after it is not put off.
         */
        if (!sequence->captured)
            retention_end(&sequence->current->entries[0].task->retention);
        sequence_finish(sequence);
        /* A graph may be followed by direct steps, and those by the graph again. */
        if (sequence->captured)
            return true;
    }
}

static void forget_graph(struct proxy *proxy, struct sequence *sequence)
{
    pthread_mutex_lock(&proxy->mutex);
    struct sequence *_Atomic *link = &proxy->captured;
    while (*link != sequence)
        link = &(*link)->next;
    *link = sequence->next;
    pthread_mutex_unlock(&proxy->mutex);
    sequence_destroy(sequence);
}

static bool take_turn(struct proxy *proxy)
{
    bool busy = advance(proxy, proxy->direct);
    for (struct sequence *sequence = proxy->captured, *next; sequence; sequence = next) {
        next = sequence->next;
        if (*sequence->word) {
            /* Direct steps that came before the graph may have been announced only just now. */
            advance(proxy, proxy->direct);
            busy |= advance(proxy, sequence);
        } else if (sequence_graph_is_gone(sequence)) {
            forget_graph(proxy, sequence);
        }
    }
    busy |= !LIST_EMPTY(&proxy->running);
    poll_tasks(proxy);
    return busy;
}

static bool expects_steps(const struct proxy *proxy)
{
    return proxy->direct->length || proxy->captured;
}

static bool is_finished(const struct proxy *proxy)
{
    return !proxy->references && !expects_steps(proxy) && LIST_EMPTY(&proxy->running);
}

static void nap(struct proxy *proxy, double seconds)
{
    double until = job_clock() + seconds;
    struct timespec limit = {(time_t)until, (long)((until - (double)(time_t)until) * 1e9)};
    pthread_cond_clockwait(&proxy->woken, &proxy->mutex, CLOCK_MONOTONIC, &limit);
}

/* Returns whether it was woken for new work. */
static bool rest(struct proxy *proxy, double idle_seconds)
{
    double seconds = idle_seconds * NAP_SHARE;
    pthread_mutex_lock(&proxy->mutex);
    proxy->asleep = true;
    if (expects_steps(proxy))
        nap(proxy, seconds < LONGEST_NAP_SECONDS ? seconds : LONGEST_NAP_SECONDS);
    else if (!proxy->stopping && !is_finished(proxy))
        pthread_cond_wait(&proxy->woken, &proxy->mutex);
    bool woken = !atomic_exchange(&proxy->asleep, false);
    pthread_mutex_unlock(&proxy->mutex);
    return woken;
}

static void wake_locked(struct proxy *proxy)
{
    proxy->asleep = false;
    pthread_cond_signal(&proxy->woken);
}

static void destroy(struct proxy *proxy)
{
    for (struct task *task = LIST_FIRST(&proxy->running); task; task = LIST_NEXT(task, running))
        task_orphan(task);
    while (proxy->captured)
        forget_graph(proxy, proxy->captured);
    sequence_destroy(proxy->direct);
    /* Whoever dropped the last reference may not have left proxy_release yet. */
    pthread_mutex_lock(&proxy->mutex);
    bool referenced = proxy->references;
    pthread_mutex_unlock(&proxy->mutex);
    job_lock();
    LIST_REMOVE(proxy, link);
    job_unlock();
    if (!referenced)
        free(proxy);
}

static void *serve(void *argument)
{
    struct proxy *proxy = argument;
    pthread_setname_np(pthread_self(), "gpumpi-stream");
    failure_enter_proxy();
    /* The stream has ordered the program's work already, and the default stream may wait for it. */
    user_work_choose(SYNC_NONE);
    context_forbid_stalls(true);
    double active_at = job_clock();
    for (unsigned turns = 0; !is_finished(proxy); job_relax(&turns)) {
        bool is_last_turn = proxy->stopping;
        uint32_t taken = proxy->direct->taken;
        bool busy = take_turn(proxy);
        if (is_last_turn)
            break;
        if (taken != proxy->direct->taken)
            turns = 0;
        double idle_seconds = job_clock() - active_at;
        if (busy || (idle_seconds > SECONDS_BEFORE_NAPPING && rest(proxy, idle_seconds)))
            active_at = job_clock();
    }
    destroy(proxy);
    return NULL;
}

/* Returns the context of a proxy that is left, or NULL if none is. */
static struct context *stop_those_in(const struct context *drained)
{
    struct context *left = NULL;
    job_lock();
    for (struct proxy *proxy = LIST_FIRST(&proxies); proxy; proxy = LIST_NEXT(proxy, link)) {
        left = proxy_context(proxy);
        pthread_mutex_lock(&proxy->mutex);
        if (left == drained)
            proxy->stopping = true;
        wake_locked(proxy);
        pthread_mutex_unlock(&proxy->mutex);
    }
    job_unlock();
    return left;
}

/* A graph may have been launched on any stream, so whole contexts are waited for. */
void enqueue_stop(void)
{
    for (struct context *context = NULL; (context = stop_those_in(context)); sched_yield())
        user_stream_await_all(context);
    failure_raise_all();
}

/* For sessions, and for a stream that is created during MPI_Finalize. */
static void stop_with_job(void)
{
    enqueue_stop();
    finalize_is_arranged = false;
}

/* The program's signals are not for this thread, which inherits the mask. */
static int start_thread(struct proxy *proxy)
{
    pthread_t thread;
    int result = job_spawn(&thread, 0, serve, proxy);
    if (result != 0)
        return fail(MPI_ERR_OTHER, "cannot start the stream's thread: %s", strerror(result));
    pthread_detach(thread);
    return 0;
}

static int launch(struct proxy *proxy)
{
    job_lock();
    int error = start_thread(proxy);
    if (!error)
        LIST_INSERT_HEAD(&proxies, proxy, link);
    if (!error && !finalize_is_arranged) {
        finalize_is_arranged = true;
        job_on_finalize(stop_with_job);
    }
    job_unlock();
    if (error)
        sequence_destroy(proxy->direct);
    return error;
}

/* Loading kernels waits for every stream, which later would be waiting for the proxy. */
static int open_stream(struct proxy *proxy, void *cuda_stream)
{
    TRY(user_stream_open(cuda_stream, &proxy->stream));
    TRY(kernel_load_all(proxy_context(proxy)));
    TRY(sequence_create(proxy_context(proxy), &proxy->direct));
    return launch(proxy);
}

int proxy_create(void *cuda_stream, struct proxy **proxy)
{
    *proxy = malloc(sizeof **proxy);
    if (!*proxy)
        return fail_no_memory();
    **proxy = (struct proxy){.enqueuing = PTHREAD_MUTEX_INITIALIZER,
                             .mutex = PTHREAD_MUTEX_INITIALIZER,
                             .woken = PTHREAD_COND_INITIALIZER,
                             .references = 1};
    int error = open_stream(*proxy, cuda_stream);
    if (error)
        free(*proxy);
    return error;
}

void proxy_hold(struct proxy *proxy)
{
    proxy->references++;
}

void proxy_release(struct proxy *proxy)
{
    pthread_mutex_lock(&proxy->mutex);
    if (--proxy->references == 0)
        wake_locked(proxy);
    pthread_mutex_unlock(&proxy->mutex);
}

struct context *proxy_context(const struct proxy *proxy)
{
    return proxy->stream.context;
}

static int find_sequence(struct proxy *proxy, struct sequence **found)
{
    struct graph_capture capture;
    TRY(user_stream_capture(&proxy->stream, &capture));
    *found = proxy->direct;
    if (!capture.active)
        return 0;
    pthread_mutex_lock(&proxy->mutex);
    for (*found = proxy->captured; *found && (*found)->capture_id != capture.id;)
        *found = (*found)->next;
    pthread_mutex_unlock(&proxy->mutex);
    if (*found)
        return 0;

    TRY(sequence_create(proxy_context(proxy), found));
    int error = sequence_tie_to_graph(*found, &proxy->stream, &capture);
    if (error) {
        sequence_destroy(*found);
        return error;
    }
    pthread_mutex_lock(&proxy->mutex);
    (*found)->next = proxy->captured;
    proxy->captured = *found;
    pthread_mutex_unlock(&proxy->mutex);
    return 0;
}

static int append(struct proxy *proxy, struct sequence *sequence, unsigned actions, int count,
                  const struct sequence_entry *entries)
{
    TRY(sequence_append(sequence, &proxy->stream, actions, count, entries));
    if (proxy->asleep) {
        pthread_mutex_lock(&proxy->mutex);
        wake_locked(proxy);
        pthread_mutex_unlock(&proxy->mutex);
    }
    return 0;
}

/* One collective at a time: a part that this rank has taken must not wait for anything else. */
static int queue_parts(struct proxy *proxy, struct sequence *sequence,
                       const struct sequence_entry *entry)
{
    if (!entry->task->collective.part_count)
        return 0;
    TRY(append(proxy, sequence, SEQUENCE_OPENS_GATES, 1, entry));
    return enqueued_collective_queue_parts(&entry->task->collective, &proxy->stream);
}

/* A further, empty step keeps the tasks' memory until the unpacks have read it. */
static int queue_unpacks(struct proxy *proxy, struct sequence *sequence, int count,
                         const struct sequence_entry *entries)
{
    const struct bounce_place place = {proxy_context(proxy), proxy, sequence->capture_id};
    bool any = false;
    int error = 0;
    for (int index = 0; index < count; index++) {
        const struct task *task = entries[index].task;
        error = error_first(error, task_queue_unpacks(task, &proxy->stream, &any));
        if (task->adopted == MPI_REQUEST_NULL) {
            bounce_pass_on(&task->source, &place);
            bounce_pass_on(&task->target, &place);
        }
    }
    if (any && !sequence->captured)
        error = error_first(error, append(proxy, sequence, 0, count, entries));
    return error;
}

static int queue_step(struct proxy *proxy, unsigned actions, int count,
                      const struct sequence_entry *entries)
{
    struct sequence *sequence;
    int error = 0;
    TRY(find_sequence(proxy, &sequence));
    for (int index = 0; (actions & SEQUENCE_STARTS) && index < count; index++)
        TRY(task_queue_packs(entries[index].task, &proxy->stream));
    for (int index = 0; (actions & SEQUENCE_WAITS) && index < count; index++)
        error = error_first(error, queue_parts(proxy, sequence, &entries[index]));
    TRY(error_first(error, append(proxy, sequence, actions, count, entries)));
    return actions & SEQUENCE_WAITS ? queue_unpacks(proxy, sequence, count, entries) : 0;
}

static int check_alive(const struct proxy *proxy)
{
    if (!proxy->stopping && context_is_alive(proxy_context(proxy)))
        return 0;
    return fail(MPI_ERR_OTHER, "the stream has ended with MPI or with its CUDA context; create a "
                               "new MPIX_Stream");
}

int proxy_locate(struct proxy *proxy, struct bounce_place *place)
{
    struct graph_capture capture;
    TRY(check_alive(proxy));
    TRY(user_stream_capture(&proxy->stream, &capture));
    *place = (struct bounce_place){proxy_context(proxy), proxy, capture.id};
    return 0;
}

int proxy_enqueue(struct proxy *proxy, unsigned actions, int count,
                  const struct sequence_entry *entries)
{
    TRY(check_alive(proxy));
    pthread_mutex_lock(&proxy->enqueuing);
    int error = queue_step(proxy, actions, count, entries);
    pthread_mutex_unlock(&proxy->enqueuing);
    return error;
}
