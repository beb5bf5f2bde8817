/* The job lock, for the queues of all windows. Its holder may pause the job lock to pin or load, as
 * core/job.h says. That lets in other threads' messages, but not their one-sided calls, so the
 * queues stay whole, and nobody spins under the job lock for a target that a paused thread holds.
 * Recursive. Take it without the job lock, or in an operation of the engine.
 */
#ifndef GPUMPI_RMA_LOCK_H
#define GPUMPI_RMA_LOCK_H

#include <stdbool.h>

void rma_lock(void);
void rma_unlock(void);

/* For an operation of the engine, which must not wait. */
bool rma_try_lock(void);

#endif
