/* Copies to and from attached device memory, for an origin on the node that CUDA refuses a context
 * or a mapping. A thread of the owner makes them, through a desk in shared memory. It sleeps until
 * it is asked, and neither calls the host MPI nor takes the job lock, so it serves whatever the
 * owner's program is doing. Thread-safe.
 */
#ifndef GPUMPI_RMA_PROXY_H
#define GPUMPI_RMA_PROXY_H

#include "datatype/layout.h"
#include "datatype/view.h"

struct proxy_desk;

/* Starts this process's thread if need be, and gives the shared name of its desk. 0 if there is no
 * thread or no shared memory for it. */
uint64_t proxy_offer(void);

/* Copies packed bytes [offset, offset + bytes) of a view to or from host memory, and waits for
 * that. The view has only the owner's address, a count and a type. */
int proxy_copy(struct proxy_desk *desk, enum direction direction, const struct view *remote,
               size_t offset, size_t bytes, char *packed);

#endif
