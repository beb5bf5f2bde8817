/* Host memory for the public copies of shadows. A dynamic window reserves addresses for the whole
 * of each allocation, so that regions which adjoin on the device adjoin there too. Only the pages
 * that are written take memory. Thread-safe.
 */
#ifndef GPUMPI_RMA_MIRROR_H
#define GPUMPI_RMA_MIRROR_H

#include "rma/region.h"

struct mirror;

/* Sets the region's `shadow` to a place with any contents, beside which there is room for the rest
 * of a number that lies across either edge. Regions with the same `window` and allocation share a
 * mirror. */
int mirror_take(const void *window, struct region *region, struct mirror **mirror);

/* Gives back the region's place. A NULL mirror is allowed. */
void mirror_give(struct mirror *mirror, const struct region *region);

#endif
