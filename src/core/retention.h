/* How long to keep costly memory that has fallen out of use. At first it may go at once. Each time
 * it has to be got again it is kept for longer, so a program that repeats itself settles down.
 */
#ifndef GPUMPI_CORE_RETENTION_H
#define GPUMPI_CORE_RETENTION_H

#include "core/job.h"

struct retention {
    double seconds;
    bool released; /* Set it when memory is given up. */
};

static inline bool retention_is_over(const struct retention *retention, double unused_since,
                                     double at_least)
{
    double unused = job_clock() - unused_since;
    return unused >= at_least && unused >= retention->seconds;
}

static inline void retention_note_growth(struct retention *retention)
{
    if (retention->released)
        retention->seconds = 4 * retention->seconds + 1;
    retention->released = false;
}

#endif
