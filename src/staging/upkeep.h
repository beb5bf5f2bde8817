/* Chores that wait for a moment at which the GPU is idle: loading kernels, unmapping what peers
 * have freed, and giving back idle memory. They run at the end of the program's MPI calls, on its
 * own thread, where it cannot be launching a kernel at the same time. Thread-safe.
 */
#ifndef GPUMPI_STAGING_UPKEEP_H
#define GPUMPI_STAGING_UPKEEP_H

#include "staging/shared.h"

void upkeep_start(void);

extern _Thread_local int upkeep_calls_left;
extern atomic_uint upkeep_news_seen;

/* Whether to call upkeep_if_due at the end of this MPI call. It costs one test until device data
 * has moved. While kernels are wanted every call counts, or a loop's only idle call might never. */
static inline bool upkeep_may_be_due(void)
{
    return atomic_load_explicit(&context_exists, memory_order_relaxed) &&
           (--upkeep_calls_left <= 0 || kernel_is_wanted || shared_news() != upkeep_news_seen);
}

/* Does the chores if a peer has news, or else at intervals that keep them to 2% of the time. */
void upkeep_if_due(void);

/* Does the chores now. On both sides of a barrier, that leaves no peer holding what a rank freed
 * before it. */
void upkeep_now(void);

#endif
