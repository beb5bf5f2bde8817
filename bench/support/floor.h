/* The hardware's limits: rank 0's copies on an otherwise idle GPU, each waited for. Each function
 * does the work of a measure's `run`. */
#ifndef BENCH_SUPPORT_FLOOR_H
#define BENCH_SUPPORT_FLOOR_H

#include "bench.h"

/* One download of the point's size to pinned memory, then one upload. */
bool floor_through_host(struct point *point);

/* One copy within the device, of `multiple` times the point's size. */
bool floor_on_device(struct point *point, size_t multiple);

/* floor_through_host for an even size, with the form of upload that meets no process switch. */
bool floor_through_host_as_rows(struct point *point);

/* So many copies within the device, each of the point's size, and one wait. */
bool floor_in_parts(struct point *point, size_t parts);

#endif
