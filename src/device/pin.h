/* Pins host memory that gpumpi itself has mapped, within GPUMPI_PINNED_LIMIT. Thread-safe.
 *
 * A registration dies with the context that made it, while the memory lives on. So call pin_ensure
 * each time before the GPU touches the range; it costs a comparison when nothing has changed.
 * A forked child does not inherit a pinned range, which spares fork a copy of its pages.
 */
#ifndef GPUMPI_DEVICE_PIN_H
#define GPUMPI_DEVICE_PIN_H

#include "core/backoff.h"
#include "device/context.h"

/* Set `at` and `bytes` to a page-aligned range, and `spare` if need be, and zero the rest. */
struct pin {
    char *at;
    size_t bytes;
    size_t spare;                  /* how much of the limit it must leave for others */
    struct context *_Atomic owner; /* the context that registered it, or NULL */
    atomic_bool changing;
    struct backoff refusals;
};

/* How many more bytes the limit allows. */
size_t pin_room(void);

/* Names a function that tries to unpin idle memory, when a range of `bytes` does not fit. */
void pin_on_shortage(void (*make_room)(size_t bytes));

/* Asks that pages of the range which are yet to be touched come from the NUMA node nearest to the
 * context's GPU, unless the program has a memory policy of its own. */
void pin_place(void *at, size_t bytes, const struct context *context);

/* Returns whether the range is pinned for `context`, pinning it if need be. On false the memory is
 * still usable as pageable memory, the report says why, and a later call may succeed. It may
 * pause the job lock, so do not hold the device lock. */
bool pin_ensure(struct pin *pin, struct context *context);

/* For a range that can be done without: it fits, no other thread is pinning it, and the driver has
 * not just refused it. */
bool pin_is_worth_trying(struct pin *pin);

/* Whether pin_release would return without waiting for the program's work. */
bool pin_is_quick_to_release(const struct pin *pin, enum patience patience);

/* Call before unmapping. It waits for the whole context. */
void pin_release(struct pin *pin);

#endif
