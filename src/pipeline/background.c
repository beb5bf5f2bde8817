#include "pipeline/background.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "pipeline/engine.h"
#include "pipeline/progress.h"
#include "topology/node.h"

/* How long a rank may seem absent before its thread is woken. */
#define ABSENCE_SECONDS 100e-6

/* The thread's naps double from the shortest, which follows a wake-up, to the longest. It takes a
 * few of the longest with nothing to do, so that steady traffic need not wake it. */
enum {
    SHORTEST_NAP_NS = 20 * 1000,
    LONGEST_WORKING_NAP_NS = 200 * 1000, /* for work that no peer will wake it for */
    LONGEST_NAP_NS = 4 * 1000 * 1000,
    IDLE_NAPS = 8,
    STACK_BYTES = 1 << 20
};

static enum {
    THREAD_NONE,
    THREAD_RUNNING,
    THREAD_ENDED
} _Atomic state;

static pthread_t thread;
static pthread_mutex_t working = PTHREAD_MUTEX_INITIALIZER; /* It outlasts a pause. */
static atomic_bool dormant; /* It will not look for work unless it is woken. */
static struct notice private_notice, *own = &private_notice;

static void ring(struct notice *notice)
{
    atomic_fetch_add(&notice->bell, 1);
    syscall(SYS_futex, &notice->bell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* Returns at once if the bell has rung since it read `rings`. */
static void nap(unsigned rings, const struct timespec *limit)
{
    syscall(SYS_futex, &own->bell, FUTEX_WAIT, rings, limit, NULL, 0);
}

static void sleep_until_needed(unsigned rings)
{
    dormant = true;
    if (!progress.background && state == THREAD_RUNNING)
        nap(rings, NULL);
    dormant = false;
}

static void *work(void *unused)
{
    context_forbid_stalls(true);
    long length = SHORTEST_NAP_NS;
    unsigned polls = own->polls, idle_naps = 0;
    for (unsigned rings = own->bell; state == THREAD_RUNNING;) {
        idle_naps = progress.background ? 0 : idle_naps + 1;
        if (idle_naps > IDLE_NAPS)
            sleep_until_needed(rings);
        else
            nap(rings, &(struct timespec){.tv_nsec = length});
        bool rung = own->bell != rings, absent = own->polls == polls;
        rings = own->bell;
        polls = own->polls;
        pthread_mutex_lock(&working);
        bool on_its_own = progress.background && (rung || absent) && engine_work_in_background();
        pthread_mutex_unlock(&working);
        long longest = on_its_own ? LONGEST_WORKING_NAP_NS : LONGEST_NAP_NS;
        length = rung ? SHORTEST_NAP_NS : absent ? 2 * length : longest;
        length = length < longest ? length : longest;
    }
    return unused;
}

static void stop(void)
{
    state = THREAD_ENDED;
    ring(own);
    pthread_join(thread, NULL);
    own = &private_notice;
}

bool background_start(void)
{
    if (state != THREAD_NONE)
        return state == THREAD_RUNNING;
    if (node_own_notice())
        own = node_own_notice();
    job_share();
    state = THREAD_RUNNING;
    if (job_spawn(&thread, STACK_BYTES, work, NULL) == 0)
        job_on_finalize(stop);
    else
        state = THREAD_ENDED;
    return state == THREAD_RUNNING;
}

void background_stop_host_calls(void)
{
    pthread_mutex_lock(&working);
    job_lock();
    job.multiple = false;
    job_unlock();
    pthread_mutex_unlock(&working);
}

void background_await(struct background_wait *wait, int node_rank)
{
    struct notice *notice = node_notice(node_rank);
    double now = job_clock();
    if (!notice || now < wait->due)
        return;
    unsigned polls = atomic_load_explicit(&notice->polls, memory_order_relaxed);
    if (wait->due != 0 && polls == wait->polls && now - notice->rung_at > ABSENCE_SECONDS) {
        notice->rung_at = now;
        ring(notice);
    }
    *wait = (struct background_wait){now + ABSENCE_SECONDS, polls};
}

void background_note_poll(void)
{
    unsigned polls = atomic_load_explicit(&own->polls, memory_order_relaxed);
    atomic_store_explicit(&own->polls, polls + 1, memory_order_relaxed);
}

void background_note_work(void)
{
    if (dormant && atomic_exchange(&dormant, false))
        ring(own);
}
