/* How long to keep costly memory that has fallen out of use. At first it may go at once. Each time
 * it has to be got again it is kept for longer, so a program that repeats itself settles down.
 */
#ifndef GPUMPI_CORE_LINGER_H
#define GPUMPI_CORE_LINGER_H

#include "core/job.h"

struct linger {
    double seconds;
    bool released; /* Set it when memory is given up. */
};

static inline bool linger_is_over(const struct linger *linger, double unused_since, double at_least)
{
    double unused = job_clock() - unused_since;
    return unused >= at_least && unused >= linger->seconds;
}

static inline void linger_note_growth(struct linger *linger)
{
    if (linger->released)
        linger->seconds = 4 * linger->seconds + 1;
    linger->released = false;
}

#endif
