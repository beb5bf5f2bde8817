/* The node's shared memory. Each rank takes blocks from its own part of one file, without
 * communicating, and tells the others a block's name. Thread-safe.
 */
#ifndef GPUMPI_STAGING_SHARED_H
#define GPUMPI_STAGING_SHARED_H

#include <stdatomic.h>
#include <stdint.h>

#include "device/stream.h"

enum {
    SHARED_LARGEST_RECORD = 64 << 10,
    SHARED_LARGEST_PAYLOAD = 4 << 20
};

/* Aligned to 64 bytes at least. A zeroed block is empty. */
struct shared_block {
    char *at;
    size_t bytes; /* what was asked for, rounded up to a power of two */
};

/* The second is collective over job.node, once the job has agreed. Every shared_take fails until
 * it has succeeded. */
void shared_start(void);
void shared_join(void);

/* Takes room for a record of up to SHARED_LARGEST_RECORD bytes, with any contents. False if there
 * is none; the report records that. Memory that has held a record stays readable to the end. */
bool shared_take(size_t bytes, struct shared_block *block);

/* Takes room for up to SHARED_LARGEST_PAYLOAD bytes of a message. A rank's payloads have a budget,
 * chosen so that it and seven peers can pin them all. False is the normal answer while that is
 * spent; the report records only that the machine had less to give. */
bool shared_take_payload(size_t bytes, struct shared_block *block);

/* Call once no process or GPU uses the block. An empty block is allowed. */
void shared_give(struct shared_block *block);

/* The same, but the block is reused only once `users`, a word within it, has fallen to zero. */
void shared_give_when_unused(struct shared_block *block, const atomic_uint *users);

/* What the node's other ranks know an address by, and the reverse. No address has the name 0. */
uint64_t shared_name(const void *at);
void *shared_find(uint64_t name);

/* Whether the GPU can reach the block around `at`, which may be any rank's and has not been given
 * back. Pins it if need be. False for a NULL `context`. */
bool shared_pin(const void *at, struct context *context);

/* `at` as one end of a copy. */
static inline struct spot shared_spot(void *at, struct context *context)
{
    return (struct spot){at, shared_pin(at, context) ? PLACE_PINNED : PLACE_PAGEABLE};
}

/* A count that any rank raises when it has given up memory that others may have mapped or pinned,
 * so that they need look only when it has changed. */
extern const atomic_uint *shared_news_word;
void shared_post_news(void);

static inline unsigned shared_news(void)
{
    return *shared_news_word;
}

/* Names a function that gives back blocks which its owner would otherwise hold until it next needs
 * some. shared_trim calls it, without any lock. */
void shared_on_crowding(void (*give_back)(void));

/* Where /dev/shm is small, gives back payload memory that has lain unused for `seconds`. */
void shared_trim(double seconds, enum patience patience);

#endif
