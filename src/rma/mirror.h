/* Host memory for the public copies of shadows. A dynamic window reserves addresses for the whole
 * of each allocation, so that regions which adjoin on the device adjoin there too. Only the pages
 * that are written take memory. Thread-safe.
 */
#ifndef GPUMPI_RMA_MIRROR_H
#define GPUMPI_RMA_MIRROR_H

#include <sys/queue.h>

#include "rma/region.h"

/* A region's part of a mirror. Parts may overlap. It must stay where it is. */
struct mirror_place {
    struct mirror *mirror;
    struct region region;
    LIST_ENTRY(mirror_place) link;
};

/* Sets the region's `shadow` to a place with any contents, beside which there is room for the rest
 * of a number that lies across either edge. Regions with the same `window` and allocation share a
 * mirror. */
int mirror_take(const void *window, struct region *region, struct mirror_place *place);

/* What other places overlap keeps its contents. A zeroed place is allowed. */
void mirror_give(struct mirror_place *place);

#endif
