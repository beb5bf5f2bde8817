/* Words that the GPU writes in stream order, as part of the command itself. One in pinned memory
 * tells any process that maps it, at no cost to poll, that earlier work has ended. Thread-safe.
 */
#ifndef GPUMPI_DEVICE_SIGNAL_H
#define GPUMPI_DEVICE_SIGNAL_H

#include <stdatomic.h>
#include <stddef.h>

#include "device/context.h"

/* Queues a store of a word or two to device or pinned memory, which is quicker than a copy. `from`
 * is read now. Returns false if the size, the alignment or the driver does not allow it. */
bool signal_write(struct stream *stream, void *to, const void *from, size_t bytes);

/* Stores `value` in a host word once the stream's earlier work has ended. If the word is `pinned`
 * the GPU does so by itself; otherwise, or if the driver refuses, this waits and then stores. */
int signal_send(struct stream *stream, _Atomic uint32_t *word, bool pinned, uint32_t value);

#endif
