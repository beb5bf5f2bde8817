/* The arithmetic of accumulates and atomics on device memory. The caller keeps other updates of the
 * target out until it has finished the GPU queue.
 */
#ifndef GPUMPI_RMA_UPDATE_H
#define GPUMPI_RMA_UPDATE_H

#include "rma/gpu_queue.h"

/* The views of buffers that the call does not use are closed. With `compare`, the target is changed
 * only if it holds the same bytes. */
struct update {
    MPI_Op op;
    const struct view *target, *source, *compare, *result;
    struct datatype *element; /* set by update_check if the operation computes */
};

struct checked_op {
    MPI_Op op;
    const struct datatype *element;
};

/* Refuses an operation that does not apply to the target's type. `checked` starts zeroed, and
 * remembers the last pairing that was found valid. Call with rma_lock held. */
int update_check(struct update *update, struct checked_op *checked);

int update_apply(struct gpu_queue *queue, const struct update *update);

#endif
