/* Host memory for staging. Blocks are recycled, so steady state neither maps nor pins. Thread-safe.
 */
#ifndef GPUMPI_STAGING_POOL_H
#define GPUMPI_STAGING_POOL_H

#include "device/stream.h"

/* Aligned to 256 bytes. A zeroed block is empty. */
struct block {
    struct spot spot;
    struct slab *slab;
};

/* Pinned memory if `context` is not NULL and GPUMPI_PINNED_LIMIT leaves room, else pageable. If no
 * more can be mapped, up to 8 MiB come from a small reserve, since peers may be waiting. */
int pool_take(struct context *context, size_t bytes, struct block *block);

/* Pageable memory or nothing, for work that can do without: it leaves the reserve alone. */
bool pool_take_pageable(size_t bytes, struct block *block);

/* Pinned memory or nothing. */
bool pool_take_pinned(struct context *context, size_t bytes, struct block *block);

/* Has a pinned block of `bytes` ready for later, even if that takes all of the limit. */
bool pool_warm_up(struct context *context, size_t bytes);

/* Checks again that a block kept from an earlier call is pinned, and updates its place. */
void pool_refresh(struct block *block, struct context *context);

/* Call once the GPU and the host MPI have finished with the block. `used` is how many bytes from
 * its start may have been written, which lets large pageable blocks return their pages. */
void pool_give(struct block *block, size_t used);

/* For MPI_Finalize. The memory stays mapped, since the host MPI may still hold a freed request. */
void pool_unpin(void);

#endif
