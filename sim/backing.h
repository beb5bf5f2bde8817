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

/* As on hardware, the memory stays in use, with its contents, while another process maps it. */
void backing_give(const struct backing *backing);

/* For such a process, with its own descriptor of the file. Keeps the range in use until that and
 * all mappings made through it are gone. False if the range has been given back. */
bool backing_hold(int opened, const struct backing *backing);

size_t backing_in_use(int device);
int backing_file(void);

size_t whole_pages(size_t bytes);

#endif
