/* Accesses that the host MPI performs on host images of this rank's device buffers. The images
 * wait in a queue for whichever call completes the access. The job lock guards it.
 */
#ifndef GPUMPI_RMA_STAGED_H
#define GPUMPI_RMA_STAGED_H

#include <stdint.h>

#include "core/map.h"
#include "rma/rma.h"

/* A zeroed queue is empty. */
struct staged_queue {
    struct staged_access *first, *last;
    struct staged_access *unseen; /* Those before it are known to be complete. */
    uint64_t issued;
    size_t bytes;
    struct map sources; /* by device address: accesses whose source image later ones may share */
};

struct window;

int staged_access(struct window *window, const struct origin *origin,
                  const struct rma_access *access);

/* Call before a host call that completes accesses to the target. Returns how many have been issued,
 * since other threads may add more during that call. */
uint64_t staged_prepare(struct staged_queue *queue, int target);

/* Call after that host call. Stores the results of those accesses to the target. */
int staged_deliver(struct staged_queue *queue, int target, uint64_t issued);

/* Call once everything has been delivered. */
void staged_close(struct staged_queue *queue);

#endif
