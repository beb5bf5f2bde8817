/* In a stream callback the driver refuses every call, yet a call on host buffers may have to wait
 * for an earlier one on device buffers. So another thread, the deputy, advances the operations
 * while the callback's thread waits for it. A program that calls MPI from a callback lets any
 * thread do so, one at a time.
 */
#ifndef GPUMPI_PIPELINE_DEPUTY_H
#define GPUMPI_PIPELINE_DEPUTY_H

#include <stdbool.h>

/* Returns false, and does nothing, unless this thread is in a stream callback. There a deputy runs
 * the chore, if one can be had and the job lock is free. */
bool deputy_takes(void (*chore)(void));

/* Whether this thread is a deputy that must stop waiting. The GPU work that it is waiting for may
 * be queued behind the callback, and CUDA cannot tell. */
bool deputy_gives_up(void);

#endif
