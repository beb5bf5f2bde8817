#include "rma/lock.h"

#include "core/job.h"

static _Thread_local unsigned depth;

/* Under the job lock. */
static bool is_held;
static bool took_job_lock, pauses_were_allowed; /* by its holder */

bool rma_try_lock(void)
{
    if (depth == 0) {
        if (is_held)
            return false;
        is_held = true;
        took_job_lock = false;
    }
    depth++;
    return true;
}

void rma_lock(void)
{
    if (depth > 0) {
        depth++;
        return;
    }
    job_lock();
    for (unsigned turns = 0; !rma_try_lock();) {
        job_unlock();
        job_relax(&turns);
        job_lock();
    }
    took_job_lock = true;
    pauses_were_allowed = job_allow_pauses(true);
}

void rma_unlock(void)
{
    if (--depth > 0)
        return;
    is_held = false;
    if (took_job_lock) {
        job_allow_pauses(pauses_were_allowed);
        job_unlock();
    }
}
