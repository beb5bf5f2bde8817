#include "staging/pool.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "core/error.h"
#include "core/recycler.h"
#include "core/report.h"
#include "core/slab.h"
#include "device/lock.h"
#include "device/pin.h"

/* Pinning takes about a millisecond a MiB, so the pools grow by little at a time. */
#define POOL_STEP ((size_t)2 << 20)

/* Slabs above this size leave an eighth of the pinned limit for rings and small messages. */
#define LARGEST_SMALL_SLAB ((size_t)4 << 20)

/* An empty pinned slab makes way for a smaller range at once, and for any after this long. */
#define MAKES_WAY_SECONDS 1.0

/* Once the pageable pool spans more than this, large blocks return their pages after use. A block
 * above it is mapped by itself and unmapped again, so it takes no more address space than it must.
 */
#define PAGEABLE_KEPT ((size_t)64 << 20)
#define WORTH_RETURNING ((size_t)64 << 10)

struct host_slab {
    struct slab slab; /* without an owner if it is one block, mapped by itself */
    struct pin pin;
    double given_at;
    struct host_slab *next;
};

static struct slabs pinned = {.step = POOL_STEP}, pageable = {.step = POOL_STEP};
static struct host_slab *pinned_slabs;
static size_t pageable_bytes;
static struct recycler records;

/* The reserve is part of the library, so it has its addresses before the program can use them up.
 * Its slabs hold both sides of a chunk or of a call too small for chunks, and the lists beside. */
#define RESERVE_SMALL_SLABS 3
#define RESERVE_LARGE_SLABS 2
#define RESERVE_LARGE_SLAB ((size_t)8 << 20)

static struct slabs reserve = {.step = POOL_STEP};

/* Refusals of small and of large slabs, since `ulimit -l` may allow only the former. */
static struct backoff refusals[2];

static struct host_slab *map_slab(size_t bytes, int advice)
{
    char *at = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (at == MAP_FAILED)
        return NULL;
    device_lock();
    struct host_slab *slab = recycler_take(&records, sizeof *slab);
    device_unlock();
    if (!slab) {
        munmap(at, bytes);
        return NULL;
    }
    madvise(at, bytes, advice);
    *slab =
        (struct host_slab){.slab = {.at = at, .bytes = bytes}, .pin = {.at = at, .bytes = bytes}};
    return slab;
}

static void unmap_slab(struct host_slab *slab)
{
    pin_release(&slab->pin);
    munmap(slab->slab.at, slab->slab.bytes);
    device_lock();
    recycler_give(&records, slab);
    device_unlock();
}

static bool makes_way(const struct host_slab *slab, size_t bytes)
{
    return slab_is_empty(&slab->slab) &&
           (slab->slab.bytes > bytes || job_clock() - slab->given_at > MAKES_WAY_SECONDS);
}

/* The largest slab that makes way for `bytes`, provided that all of those together would. */
static struct host_slab *withdraw_for(size_t bytes)
{
    struct host_slab **largest = NULL;
    size_t room = pin_room();
    for (struct host_slab **link = &pinned_slabs, *slab; (slab = *link); link = &slab->next) {
        if (!makes_way(slab, bytes))
            continue;
        room += slab->slab.bytes;
        if (!largest || slab->slab.bytes > (*largest)->slab.bytes)
            largest = link;
    }
    if (!largest || room < bytes || !pin_is_quick_to_release(&(*largest)->pin, PATIENCE_BRIEF))
        return NULL;
    struct host_slab *slab = *largest;
    *largest = slab->next;
    slab_withdraw(&slab->slab);
    return slab;
}

static void make_room(size_t bytes)
{
    while (pin_room() < bytes) {
        device_lock();
        struct host_slab *slab = withdraw_for(bytes);
        device_unlock();
        if (!slab)
            return;
        unmap_slab(slab);
    }
}

static struct host_slab *pin_slab(struct context *context, size_t bytes, size_t spare)
{
    struct backoff *refused = &refusals[bytes > LARGEST_SMALL_SLAB];
    device_lock();
    bool may_try = backoff_is_over(refused);
    device_unlock();
    if (may_try)
        make_room(bytes + spare);
    if (!may_try || bytes + spare > pin_room()) {
        report_fallback(may_try ? FALLBACK_PINNED_LIMIT : FALLBACK_PIN_REFUSED);
        return NULL;
    }
    struct host_slab *slab = map_slab(bytes, MADV_HUGEPAGE);
    if (!slab)
        return NULL;
    pin_place(slab->slab.at, bytes, context);
    bool is_pinned = pin_ensure(&slab->pin, context);
    device_lock();
    if (is_pinned)
        *refused = (struct backoff){0};
    else
        backoff_extend(refused);
    device_unlock();
    if (is_pinned)
        return slab;
    unmap_slab(slab);
    return NULL;
}

struct pinned_growth {
    struct context *context;
    bool takes_all;
};

/* slab_take keeps nothing across this call, so other threads may use the pool meanwhile. */
static struct slab *grow_pinned(size_t bytes, void *argument)
{
    const struct pinned_growth *growth = argument;
    bool leaves_room = bytes > LARGEST_SMALL_SLAB && !growth->takes_all;
    device_unlock();
    bool paused = job_pause();
    struct host_slab *slab =
        pin_slab(growth->context, bytes, leaves_room ? settings.pinned_limit / 8 : 0);
    job_resume(paused);
    device_lock();
    if (!slab)
        return NULL;
    pin_on_shortage(make_room);
    slab->next = pinned_slabs;
    pinned_slabs = slab;
    return &slab->slab;
}

/* No huge pages here: a large receive that gets an offer touches only its first few bytes. */
static struct slab *grow_pageable(size_t bytes, void *unused)
{
    (void)unused;
    struct host_slab *slab = map_slab(bytes, MADV_NOHUGEPAGE);
    if (!slab)
        return NULL;
    pageable_bytes += bytes;
    return &slab->slab;
}

static struct slab *grow_reserve(size_t bytes, void *unused)
{
    static _Alignas(4096) char small[RESERVE_SMALL_SLABS][POOL_STEP];
    static _Alignas(4096) char large[RESERVE_LARGE_SLABS][RESERVE_LARGE_SLAB];
    static struct host_slab slabs[RESERVE_SMALL_SLABS + RESERVE_LARGE_SLABS];
    (void)unused;
    for (int index = 0; index < RESERVE_SMALL_SLABS + RESERVE_LARGE_SLABS; index++) {
        struct slab *slab = &slabs[index].slab;
        bool is_small = index < RESERVE_SMALL_SLABS;
        if (slab->at || bytes > (is_small ? POOL_STEP : RESERVE_LARGE_SLAB))
            continue;
        slab->at = is_small ? small[index] : large[index - RESERVE_SMALL_SLABS];
        slab->bytes = is_small ? POOL_STEP : RESERVE_LARGE_SLAB;
        return slab;
    }
    return NULL;
}

void pool_refresh(struct block *block, struct context *context)
{
    struct host_slab *slab = (struct host_slab *)block->slab;
    if (slab && context && slab->slab.owner == &pinned)
        block->spot.place = pin_ensure(&slab->pin, context) ? PLACE_PINNED : PLACE_PAGEABLE;
}

static bool take_pinned(struct pinned_growth growth, size_t bytes, struct block *block)
{
    *block = (struct block){0};
    device_lock();
    block->spot.at = slab_take(&pinned, bytes, grow_pinned, &growth, &block->slab);
    device_unlock();
    pool_refresh(block, growth.context);
    if (block->spot.place != PLACE_PINNED)
        pool_give(block, 0);
    return block->slab != NULL;
}

bool pool_take_pinned(struct context *context, size_t bytes, struct block *block)
{
    return take_pinned((struct pinned_growth){context, false}, bytes, block);
}

bool pool_warm_up(struct context *context, size_t bytes)
{
    struct block block;
    if (bytes > settings.pinned_limit ||
        !take_pinned((struct pinned_growth){context, true}, bytes, &block))
        return false;
    pool_give(&block, 0);
    return true;
}

bool pool_take_pageable(size_t bytes, struct block *block)
{
    *block = (struct block){0};
    if (bytes > PAGEABLE_KEPT) {
        struct host_slab *alone = map_slab(bytes, MADV_NOHUGEPAGE);
        if (alone)
            *block = (struct block){.spot.at = alone->slab.at, .slab = &alone->slab};
    } else {
        device_lock();
        block->spot.at = slab_take(&pageable, bytes, grow_pageable, NULL, &block->slab);
        device_unlock();
    }
    return block->slab != NULL;
}

int pool_take(struct context *context, size_t bytes, struct block *block)
{
    if ((context && pool_take_pinned(context, bytes, block)) || pool_take_pageable(bytes, block))
        return 0;
    device_lock();
    block->spot.at = slab_take(&reserve, bytes, grow_reserve, NULL, &block->slab);
    device_unlock();
    if (!block->slab)
        return fail(MPI_ERR_NO_MEM, "cannot map %zu bytes of host memory to stage the buffer",
                    bytes);
    report_fallback(FALLBACK_HOST_MEMORY);
    return 0;
}

void pool_give(struct block *block, size_t used)
{
    struct host_slab *slab = (struct host_slab *)block->slab;
    if (slab && !slab->slab.owner) {
        unmap_slab(slab);
    } else if (slab) {
        device_lock();
        if (slab->slab.owner == &pageable && pageable_bytes > PAGEABLE_KEPT &&
            used >= WORTH_RETURNING)
            madvise(block->spot.at, used, MADV_DONTNEED);
        slab_give(&slab->slab, block->spot.at);
        if (slab_is_empty(&slab->slab))
            slab->given_at = job_clock();
        device_unlock();
    }
    *block = (struct block){0};
}

void pool_unpin(void)
{
    for (struct host_slab *slab = pinned_slabs; slab; slab = slab->next)
        pin_release(&slab->pin);
}
