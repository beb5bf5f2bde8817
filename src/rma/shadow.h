/* The shadow route: the host MPI exposes a host copy of device memory. A third copy holds what the
 * two last agreed on, so a merge can tell which side changed each byte and writes only those bytes.
 * The other side may therefore be in use meanwhile. Where both changed a byte, the remote update
 * wins. The caller does the locking, and waits for the program's work first.
 */
#ifndef GPUMPI_RMA_SHADOW_H
#define GPUMPI_RMA_SHADOW_H

#include "rma/changes.h"
#include "rma/note.h"

struct shadow {
    char *public_copy;
    char *merged;
    size_t bytes;
    struct changes changes;
};

/* Makes the third copy. `public_copy` stays the caller's, and is not filled yet. The view must stay
 * where it is. Call shadow_close whatever this returns. */
int shadow_open(struct shadow *shadow, const struct view *device, char *public_copy);

/* Gives a range of the public copy its first contents. */
void shadow_fill_public(struct shadow *shadow, size_t offset, size_t bytes);

/* The error for a lack of room for either copy. */
int shadow_no_memory(size_t bytes);

/* A zeroed shadow is allowed. */
void shadow_close(struct shadow *shadow);

/* Carries the program's stores from the device to the public copy: all, or those in a range. */
int shadow_publish(struct shadow *shadow);
int shadow_publish_range(struct shadow *shadow, size_t offset, size_t bytes);

/* Whether shadow_refresh would write anything for the note. */
bool shadow_has_update(const struct shadow *shadow, const struct note *note);

/* Carries the remote updates that the notes tell of to the device. */
int shadow_refresh(struct shadow *shadow, const struct note *notes, size_t count);

#endif
