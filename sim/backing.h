/* The bytes of device memory: ranges of one sparse file without a name, which other processes open
 * through /proc. A range is never used twice, so a stale IPC mapping cannot show newer data.
 */
#ifndef GPUMPI_SIM_BACKING_H
#define GPUMPI_SIM_BACKING_H

#include <sys/types.h>

#include "call.h"

struct backing {
    off_t offset;
    size_t bytes;
    int device;
};

/* Counts against the device's memory. The bytes start as garbage and cost nothing until used. */
CUresult backing_take(int device, size_t bytes, struct backing *backing);
void backing_give(const struct backing *backing);

size_t backing_in_use(int device);
int backing_file(void);

/* A byte beside the range that is nonzero until it is given back, for other processes to read. */
static inline off_t backing_life_sign(const struct backing *backing)
{
    return backing->offset - 1;
}

size_t whole_pages(size_t bytes);

#endif
