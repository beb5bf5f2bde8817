#include "pipeline/deputy.h"

#include "core/job.h"
#include "device/context.h"

#define PATIENCE_SECONDS 1.0

static _Thread_local double deadline; /* 0 on any other thread */

static void *run(void *chore)
{
    deadline = job_clock() + PATIENCE_SECONDS;
    ((void (*)(void))chore)();
    return NULL;
}

bool deputy_takes(void (*chore)(void))
{
    pthread_t thread;
    if (!context_is_in_callback())
        return false;
    if (!job_lock_depth && job_spawn(&thread, 0, run, (void *)chore) == 0)
        pthread_join(thread, NULL);
    return true;
}

bool deputy_gives_up(void)
{
    return deadline != 0 && job_clock() > deadline;
}
