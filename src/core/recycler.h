/* Keeps returned records of one size for reuse, so that steady state does not call malloc. The
 * caller does the locking.
 */
#ifndef GPUMPI_CORE_RECYCLER_H
#define GPUMPI_CORE_RECYCLER_H

#include <stdlib.h>

struct recycler {
    void *first;
};

/* Returns uninitialised memory, or NULL. */
static inline void *recycler_take(struct recycler *recycler, size_t bytes)
{
    void *record = recycler->first;
    if (!record)
        return malloc(bytes);
    recycler->first = *(void **)record;
    return record;
}

static inline void recycler_give(struct recycler *recycler, void *record)
{
#ifdef __SANITIZE_ADDRESS__ /* Reuse would hide a use after free. */
    (void)recycler;
    free(record);
#else
    *(void **)record = recycler->first;
    recycler->first = record;
#endif
}

#endif
