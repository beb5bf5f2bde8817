#include "staging/pool.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "core/error.h"
#include "core/job.h"
#include "core/report.h"
#include "core/slab.h"
#include "device/pin.h"

/* Pinning takes about a millisecond a MiB, so the pools grow by little at a time. */
#define POOL_STEP ((size_t)2 << 20)

/* Once the pageable pool spans more than this, large blocks return their pages after use. */
#define PAGEABLE_KEPT ((size_t)64 << 20)
#define WORTH_RETURNING ((size_t)64 << 10)

struct host_slab {
    struct slab slab;
    struct pin pin;
    struct host_slab *next;
};

static struct slabs pinned = {.step = POOL_STEP}, pageable = {.step = POOL_STEP};
static struct host_slab *all_slabs;
static size_t pageable_bytes;
static struct context *refused_by;

static struct host_slab *map_slab(size_t bytes)
{
    struct host_slab *slab = malloc(sizeof *slab);
    char *at = !slab ? MAP_FAILED
                     : mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (at == MAP_FAILED) {
        free(slab);
        return NULL;
    }
    *slab =
        (struct host_slab){.slab = {.at = at, .bytes = bytes}, .pin = {.at = at, .bytes = bytes}};
    return slab;
}

static struct slab *keep(struct host_slab *slab)
{
    slab->next = all_slabs;
    all_slabs = slab;
    return &slab->slab;
}

static struct slab *grow_pinned(size_t bytes, void *context)
{
    if (refused_by == context || !pin_has_room(bytes)) {
        report_fallback(refused_by == context ? FALLBACK_PIN_REFUSED : FALLBACK_PINNED_LIMIT);
        return NULL;
    }
    struct host_slab *slab = map_slab(bytes);
    if (!slab)
        return NULL;
    madvise(slab->slab.at, bytes, MADV_HUGEPAGE);
    if (pin_ensure(&slab->pin, context))
        return keep(slab);
    refused_by = context;
    munmap(slab->slab.at, bytes);
    free(slab);
    return NULL;
}

/* No huge pages here: a large receive that gets an offer touches only its first few bytes. */
static struct slab *grow_pageable(size_t bytes, void *unused)
{
    (void)unused;
    struct host_slab *slab = map_slab(bytes);
    if (!slab)
        return NULL;
    madvise(slab->slab.at, bytes, MADV_NOHUGEPAGE);
    pageable_bytes += bytes;
    return keep(slab);
}

void pool_refresh(struct block *block, struct context *context)
{
    struct host_slab *slab = (struct host_slab *)block->slab;
    if (slab && context && slab->slab.owner == &pinned)
        block->spot.place = pin_ensure(&slab->pin, context) ? PLACE_PINNED : PLACE_PAGEABLE;
}

bool pool_take_pinned(struct context *context, size_t bytes, struct block *block)
{
    *block = (struct block){0};
    job_lock();
    block->spot.at = slab_take(&pinned, bytes, grow_pinned, context, &block->slab);
    pool_refresh(block, context);
    if (block->spot.place != PLACE_PINNED)
        pool_give(block, 0);
    job_unlock();
    return block->slab != NULL;
}

int pool_take(struct context *context, size_t bytes, struct block *block)
{
    if (context && pool_take_pinned(context, bytes, block))
        return 0;
    *block = (struct block){0};
    job_lock();
    block->spot.at = slab_take(&pageable, bytes, grow_pageable, NULL, &block->slab);
    job_unlock();
    if (!block->slab)
        return fail(MPI_ERR_NO_MEM, "cannot map %zu bytes of host memory to stage the buffer",
                    bytes);
    return 0;
}

void pool_give(struct block *block, size_t used)
{
    if (!block->slab)
        return;
    job_lock();
    if (block->slab->owner == &pageable && pageable_bytes > PAGEABLE_KEPT &&
        used >= WORTH_RETURNING)
        madvise(block->spot.at, used, MADV_DONTNEED);
    slab_give(block->slab, block->spot.at);
    job_unlock();
    *block = (struct block){0};
}

void pool_unpin(void)
{
    for (struct host_slab *slab = all_slabs; slab; slab = slab->next)
        pin_release(&slab->pin);
}
