/* Makes several accesses of one that spans attached regions, where no one call can serve it. */
#ifndef GPUMPI_RMA_SPLIT_H
#define GPUMPI_RMA_SPLIT_H

#include "rma/window.h"

typedef int split_start(const struct origin *origin, const struct rma_access *piece);

/* Starts pieces that each lie in one region, and are contiguous in every buffer. None is started if
 * some of the target is not attached. A request completes when all of them have. */
int split_access(const struct window *window, const struct origin *origin,
                 const struct rma_access *access, split_start *start);

#endif
