#include "staging/lookout.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "core/job.h"
#include "device/lock.h"

enum {
    INTERVAL_NS = 100 * 1000 * 1000,
    STACK_BYTES = 1 << 20
};

enum lookout_state {
    LOOKOUT_NONE,
    LOOKOUT_LOOKING,
    LOOKOUT_ASLEEP,
    LOOKOUT_ENDED
};

/* Changes under the device lock, and is the futex on which the thread sleeps. */
static atomic_uint state;
static pthread_t thread;
static bool (*posted_look)(void);

static void *keep_looking(void *unused)
{
    const struct timespec interval = {.tv_nsec = INTERVAL_NS};
    for (unsigned seen = state; seen != LOOKOUT_ENDED; seen = state) {
        syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, seen,
                seen == LOOKOUT_LOOKING ? &interval : NULL, NULL, 0);
        if (seen != LOOKOUT_LOOKING)
            continue;
        device_lock();
        if (state == LOOKOUT_LOOKING && !posted_look())
            state = LOOKOUT_ASLEEP;
        device_unlock();
    }
    return unused;
}

static enum lookout_state change_to(enum lookout_state next)
{
    enum lookout_state was = atomic_exchange(&state, next);
    syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
    return was;
}

void lookout_post(bool (*look)(void))
{
    posted_look = look;
    if (state == LOOKOUT_LOOKING || state == LOOKOUT_ENDED)
        return;
    if (change_to(LOOKOUT_LOOKING) == LOOKOUT_NONE &&
        job_spawn(&thread, STACK_BYTES, keep_looking, NULL) != 0)
        state = LOOKOUT_ENDED;
}

void lookout_stop(void)
{
    device_lock();
    enum lookout_state was = change_to(LOOKOUT_ENDED);
    device_unlock();
    if (was == LOOKOUT_LOOKING || was == LOOKOUT_ASLEEP)
        pthread_join(thread, NULL);
}
