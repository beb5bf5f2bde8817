/* The node's shared memory. Each rank takes blocks from its own part of one file, without
 * communicating, and tells the others a block's name. Thread-safe.
 */
#ifndef GPUMPI_STAGING_SHARED_H
#define GPUMPI_STAGING_SHARED_H

#include <stdatomic.h>
#include <stdint.h>

#include "device/context.h"

enum {
    SHARED_LARGEST_RECORD = 64 << 10
};

/* Aligned to 512 bytes. A zeroed block is empty. */
struct shared_block {
    char *at;
    struct slab *slab;
};

/* Collective over job.node, once the job has agreed. If it fails, so does every shared_take. */
void shared_start(void);

/* Takes room for a record of up to SHARED_LARGEST_RECORD bytes, with any contents. False if there
 * is none; the report records that. */
bool shared_take(size_t bytes, struct shared_block *block);

/* Call once no process or GPU uses the block. An empty block is allowed. */
void shared_give(struct shared_block *block);

/* The same, but the block is reused only once `users`, a word within it, has fallen to zero. */
void shared_give_when_unused(struct shared_block *block, const atomic_uint *users);

/* What the node's other ranks know an address by, and the reverse. No address has the name 0. */
uint64_t shared_name(const void *at);
void *shared_find(uint64_t name);

/* Whether the GPU can reach the block around `at`, which may be any rank's. Pins it if need be. */
bool shared_pin(const void *at, struct context *context);

#endif
