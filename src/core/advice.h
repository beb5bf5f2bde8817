/* What the report tells a user about each cause of lost time: why it happened, and what to change.
 */
#ifndef GPUMPI_CORE_ADVICE_H
#define GPUMPI_CORE_ADVICE_H

#include "core/report.h"

struct advice {
    const char *name; /* in counters and JSON, so it never changes */
    const char *reason;
    const char *remedy;
};

extern const struct advice detour_advice[DETOUR_COUNT];
extern const struct advice fallback_advice[FALLBACK_COUNT];
extern const struct advice gpu_wait_advice[GPU_WAIT_COUNT];
extern const struct advice eviction_advice;

#endif
