#include "core/watchdog.h"

#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/backtrace.h"
#include "core/error.h"
#include "core/job.h"
#include "core/map.h"
#include "core/settings.h"

enum {
    TICK_NANOSECONDS = 200 * 1000 * 1000
};

atomic_bool watchdog_asks;

/* Guards `watches` and `requests`, at any thread level. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct watch *watches;

/* The call that last made each request handle. Hosts recycle handles, so this stays small. */
static struct map requests;

static pthread_t thread;
static sem_t stopping;
static void (*list_transfers)(void);

void watchdog_list_transfers_with(void (*list)(void))
{
    list_transfers = list;
}

static void describe(const struct watch *watch, char *text, size_t capacity)
{
    const struct subject *subject = &watch->subject;
    char peer[48] = "", tag[32] = "", bytes[48] = "";
    if (subject->peer_role && subject->peer == MPI_ANY_SOURCE)
        snprintf(peer, sizeof peer, ", any %s", subject->peer_role);
    else if (subject->peer_role)
        snprintf(peer, sizeof peer, ", %s %d", subject->peer_role, subject->peer);
    if (subject->has_tag && subject->tag == MPI_ANY_TAG)
        snprintf(tag, sizeof tag, ", any tag");
    else if (subject->has_tag)
        snprintf(tag, sizeof tag, ", tag %d", subject->tag);
    if (subject->has_data)
        snprintf(bytes, sizeof bytes, ", %lld bytes", (long long)watch->bytes);
    snprintf(text, capacity, "%s%s%s%s", subject->call, peer, tag, bytes);
}

static void print_watch(const struct watch *watch, double seconds)
{
    char text[192];
    describe(watch, text, sizeof text);
    error_warn("watchdog: %.1f s in %s", seconds, text);

    const struct subject *subject = &watch->subject;
    for (int index = 0, shown = 0; subject->awaited && index < subject->awaited_count; index++) {
        const struct watch *maker = map_get(&requests, MAP_KEY(subject->awaited[index]));
        if (!maker)
            continue;
        if (shown++ == WATCHDOG_MOST_LISTED) {
            error_warn("watchdog:   and more, of %d requests", subject->awaited_count);
            break;
        }
        describe(maker, text, sizeof text);
        error_warn("watchdog:   request %d: %s", index, text);
    }
}

static bool print_overdue(void)
{
    bool any = false;
    pthread_mutex_lock(&mutex);
    for (struct watch *watch = watches; watch; watch = watch->next) {
        double seconds = job_clock() - watch->start;
        if (seconds >= watch->patience) {
            print_watch(watch, seconds);
            watch->patience = 2 * seconds;
            watch->overdue = true;
            any = true;
        }
    }
    pthread_mutex_unlock(&mutex);
    return any;
}

static bool sleep_for_tick(void)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += TICK_NANOSECONDS;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    return sem_timedwait(&stopping, &until) != 0;
}

static void *keep_watch(void *unused)
{
    while (sleep_for_tick()) {
        if (atomic_exchange(&watchdog_asks, false))
            error_warn("watchdog:   state: not polling in gpumpi, so inside the host MPI or the "
                       "CUDA driver");
        if (print_overdue())
            watchdog_asks = true;
    }
    return unused;
}

static bool this_thread_is_overdue(void)
{
    pthread_mutex_lock(&mutex);
    const struct watch *watch = watches;
    while (watch && !(watch->overdue && pthread_equal(watch->thread, pthread_self())))
        watch = watch->next;
    pthread_mutex_unlock(&mutex);
    return watch != NULL;
}

void watchdog_answer(void)
{
    if (!this_thread_is_overdue() || !atomic_exchange(&watchdog_asks, false))
        return;
    error_warn("watchdog:   state: polling in gpumpi");
    if (list_transfers)
        list_transfers();
    backtrace_print();
}

static void stop(void)
{
    sem_post(&stopping);
    pthread_join(thread, NULL);
    map_clear(&requests, free);
}

void watchdog_start(void)
{
    sem_init(&stopping, 0, 0);
    int result = job_spawn(&thread, 0, keep_watch, NULL);
    if (result != 0)
        error_stop("GPUMPI_WATCHDOG: cannot start a thread: %s", strerror(result));
    job_on_finalize(stop);
}

void watchdog_enter(struct watch *watch)
{
    const struct subject *subject = &watch->subject;
    MPI_Count size = 0;
    if (subject->has_data && subject->count > 0 && subject->type != MPI_DATATYPE_NULL)
        host.Type_size_x(subject->type, &size);
    (void)__builtin_mul_overflow(size, subject->count, &watch->bytes);
    watch->start = job_clock();
    watch->patience = settings.watchdog;
    watch->thread = pthread_self();
    watch->overdue = false;

    pthread_mutex_lock(&mutex);
    watch->next = watches;
    watches = watch;
    pthread_mutex_unlock(&mutex);
}

/* Short of memory, the request just goes undescribed. */
static void remember(MPI_Request handle, const struct watch *watch)
{
    if (!MAP_KEY(handle) || handle == MPI_REQUEST_NULL)
        return;
    struct watch *copy = map_record(&requests, MAP_KEY(handle), sizeof *copy);
    if (copy)
        *copy = *watch;
}

void watchdog_leave(struct watch *watch)
{
    pthread_mutex_lock(&mutex);
    struct watch **link = &watches;
    while (*link != watch)
        link = &(*link)->next;
    *link = watch->next;
    if (watch->subject.started)
        remember(*watch->subject.started, watch);
    pthread_mutex_unlock(&mutex);
}
