/* The shadow route: the host MPI exposes a host copy of device memory. A third copy holds what the
 * two last agreed on, so a merge can tell which side changed each byte and writes only those bytes.
 * The other side may therefore be in use meanwhile. Where both changed a byte, the remote update
 * wins. The caller does the locking, and waits for the program's work first.
 */
#ifndef GPUMPI_RMA_SHADOW_H
#define GPUMPI_RMA_SHADOW_H

#include "datatype/view.h"

struct shadow {
    char *public_copy;
    char *merged;
    size_t bytes;
};

int shadow_open(struct shadow *shadow, const struct view *device);

/* A zeroed shadow is allowed. */
void shadow_close(struct shadow *shadow);

/* Carries the program's stores in a range from the device to the public copy. */
int shadow_publish(struct shadow *shadow, const struct view *device, size_t offset, size_t bytes);

/* An offset below which there is no remote update: `bytes` if there is none at all. */
size_t shadow_find_update(const struct shadow *shadow);

/* Carries remote updates from `offset` on to the device. */
int shadow_refresh(struct shadow *shadow, const struct view *device, size_t offset);

#endif
