/* Address ranges that are host memory for certain, so that the driver need not be asked: the live
 * part of this thread's stack, the heap up to the break, and the executable's own segments.
 */
#ifndef GPUMPI_PTRQUERY_RANGES_H
#define GPUMPI_PTRQUERY_RANGES_H

#include <stdbool.h>
#include <stddef.h>

void ranges_learn(void);

bool ranges_hold(const void *first, size_t bytes);

#endif
