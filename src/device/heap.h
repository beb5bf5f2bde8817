/* Device memory of gpumpi's own, within GPUMPI_DEVICE_LIMIT for the process. It grows on demand,
 * and shrinks only while the context is idle, because freeing waits for every stream. Thread-safe.
 */
#ifndef GPUMPI_DEVICE_HEAP_H
#define GPUMPI_DEVICE_HEAP_H

#include "device/context.h"

struct heap_block {
    char *at; /* aligned to 256 bytes; NULL in a zeroed or returned block */
    struct slab *slab;
};

/* False if the limit or the driver says no; the report records that. */
bool heap_take(struct context *context, size_t bytes, struct heap_block *block);

/* Call once no GPU work of any process uses the block. Safe after its context was reset. */
void heap_give(struct heap_block *block);

/* The allocation that the block lies in. */
struct allocation heap_allocation(const struct heap_block *block);

/* Frees what a few large calls have left behind, if it has lain unused for `seconds`. Each time the
 * memory turns out to be needed again, it is kept for longer. */
void heap_trim(double seconds, enum patience patience);

#endif
