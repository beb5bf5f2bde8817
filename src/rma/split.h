/* Makes several accesses of one that reaches attached device memory, where no one call can serve
 * it. */
#ifndef GPUMPI_RMA_SPLIT_H
#define GPUMPI_RMA_SPLIT_H

#include "rma/window.h"

typedef int split_start(const struct origin *origin, const struct rma_access *piece);

/* Starts pieces that are contiguous in every buffer, and each lie in host memory or in regions that
 * adjoin. None is started if the target has device memory that is not attached. A request completes
 * when all of them have. */
int split_access(const struct window *window, const struct origin *origin,
                 const struct rma_access *access, split_start *start);

#endif
