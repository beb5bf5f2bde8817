/* Gathers the copies within a GPU that operations ask for in one round of polling, and queues them
 * together: the first member to come back for its result sends the batch off. Hold the job lock.
 */
#ifndef GPUMPI_P2P_COPY_BATCH_H
#define GPUMPI_P2P_COPY_BATCH_H

#include "device/stream.h"

struct copy_batch;

/* Adds a copy between two ranges that `context` can reach, and sets `*batch`. */
int copy_batch_join(struct context *context, char *to, char *from, size_t bytes,
                    struct copy_batch **batch);

/* Clears `*batch` once the copy has ended or failed. NULL is allowed. */
int copy_batch_poll(struct copy_batch **batch);

#endif
