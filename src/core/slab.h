/* Carves memory that is costly to get (pinned, shared or on a device) into power-of-two blocks.
 *
 * A slab holds blocks of one size at a time, and any size again once it is empty. No block spans
 * two slabs, and the bookkeeping never touches the memory. The owner supplies the slabs, usually
 * embedded in a record of its own, and does the locking.
 */
#ifndef GPUMPI_CORE_SLAB_H
#define GPUMPI_CORE_SLAB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

enum {
    SLAB_MAX_BLOCKS = 4096
};

struct slab {
    char *at;
    size_t bytes;
    /* Private. */
    struct slabs *owner;
    LIST_ENTRY(slab) link;
    unsigned order; /* log2 of the block size */
    unsigned blocks, taken;
    uint64_t in_use[SLAB_MAX_BLOCKS / 64];
};

/* Zero it and set `step`, the size of the smallest slab, to a power of two. */
struct slabs {
    size_t step;
    bool is_steady; /* Among empty slabs of one size it always takes the same, at the cost of a
                       search. */
    LIST_HEAD(, slab) empty, partly_used[64];
};

/* Makes a zeroed slab with `at` and `bytes` set, or returns NULL. */
typedef struct slab *slab_source(size_t bytes, void *argument);

/* Returns a block of at least `bytes`, and its slab, or NULL if `source` is needed and fails. */
char *slab_take(struct slabs *slabs, size_t bytes, slab_source *source, void *argument,
                struct slab **slab);

void slab_give(struct slab *slab, const char *block);

static inline bool slab_is_empty(const struct slab *slab)
{
    return slab->taken == 0;
}

/* Takes an empty slab out of use, so that its owner can free it. */
static inline void slab_withdraw(struct slab *slab)
{
    LIST_REMOVE(slab, link);
}

#endif
