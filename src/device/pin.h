/* Pins host memory that gpumpi itself has mapped, within GPUMPI_PINNED_LIMIT. Thread-safe.
 *
 * A registration dies with the context that made it, while the memory lives on. So call pin_ensure
 * each time before the GPU touches the range; it costs a comparison when nothing has changed.
 */
#ifndef GPUMPI_DEVICE_PIN_H
#define GPUMPI_DEVICE_PIN_H

#include <stddef.h>

#include "device/context.h"

/* Set `at` and `bytes` to a page-aligned range and zero the rest. */
struct pin {
    char *at;
    size_t bytes;
    struct context *owner;   /* the context that registered it, or NULL */
    struct context *refused; /* the context that would not */
};

/* Whether `bytes` more would stay within the limit. */
bool pin_has_room(size_t bytes);

/* Returns whether the range is pinned for `context`, pinning it if need be. On false the memory is
 * still usable as pageable memory, and the report says why. */
bool pin_ensure(struct pin *pin, struct context *context);

/* Call before unmapping. It can wait for the whole device, so keep it out of steady state. */
void pin_release(struct pin *pin);

#endif
