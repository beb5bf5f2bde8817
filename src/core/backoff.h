/* Spaces out attempts at something that was refused and may succeed later. The first retry is at
 * once, and each further refusal doubles the pause. A zeroed record has met no refusal.
 */
#ifndef GPUMPI_CORE_BACKOFF_H
#define GPUMPI_CORE_BACKOFF_H

#include "core/job.h"

#define BACKOFF_SHORTEST 1e-3
#define BACKOFF_LONGEST 8.0

struct backoff {
    double until, pause;
};

static inline bool backoff_is_over(const struct backoff *backoff)
{
    return backoff->pause == 0 || job_clock() >= backoff->until;
}

static inline void backoff_extend(struct backoff *backoff)
{
    backoff->until = job_clock() + backoff->pause;
    if (backoff->pause < BACKOFF_LONGEST)
        backoff->pause = 2 * backoff->pause + BACKOFF_SHORTEST;
}

#endif
