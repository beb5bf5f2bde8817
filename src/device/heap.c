#include "device/heap.h"

#include <stdlib.h>

#include "core/linger.h"
#include "core/report.h"
#include "core/settings.h"
#include "core/slab.h"
#include "device/internal.h"

#define HEAP_STEP ((size_t)2 << 20)

/* A heap is never trimmed below this. */
#define HEAP_KEPT ((size_t)32 << 20)

/* An empty slab of the wrong size makes way at the limit once it has lain unused this long. */
#define MAKES_WAY_SECONDS 0.1

struct heap_slab {
    struct slab slab;
    struct context *context;
    struct allocation allocation;
    double given_at;
    struct heap_slab *next;
};

/* The records outlast their device memory, because blocks may be given back after a reset. */
struct heap {
    struct slabs slabs;
    struct heap_slab *all;
    size_t bytes;
};

static atomic_size_t device_bytes;
static struct linger linger;

static struct slab *grow(size_t bytes, void *argument)
{
    struct context *context = argument;
    if (bytes > settings.device_limit - device_bytes)
        return NULL;
    struct heap_slab *slab = malloc(sizeof *slab);
    if (!slab)
        return NULL;
    *slab = (struct heap_slab){.slab.bytes = bytes, .context = context, .next = context->heap->all};
    if (IN_CONTEXT(context, allocation_make(bytes, &slab->allocation)) != CUDA_SUCCESS) {
        free(slab);
        return NULL;
    }
    slab->slab.at = slab->allocation.base;
    context->heap->all = slab;
    context->heap->bytes += bytes;
    device_bytes += bytes;
    report_gauge(GAUGE_DEVICE, device_bytes);
    linger_note_growth(&linger);
    return &slab->slab;
}

static struct heap_slab **largest_unused(struct heap *heap, double seconds)
{
    struct heap_slab **largest = NULL;
    for (struct heap_slab **link = &heap->all, *slab; (slab = *link); link = &slab->next)
        if (slab_is_empty(&slab->slab) && linger_is_over(&linger, slab->given_at, seconds) &&
            (!largest || slab->slab.bytes > (*largest)->slab.bytes))
            largest = link;
    return largest;
}

static struct heap_slab *withdraw(struct heap *heap, struct heap_slab **link)
{
    struct heap_slab *slab = *link;
    *link = slab->next;
    slab_withdraw(&slab->slab);
    heap->bytes -= slab->slab.bytes;
    device_bytes -= slab->slab.bytes;
    report_gauge(GAUGE_DEVICE, device_bytes);
    linger.released = true;
    return slab;
}

/* Frees one slab, if the heap is larger than `kept`. */
static bool shrink(struct context *context, size_t kept, double seconds, enum patience patience)
{
    device_lock();
    struct heap *heap = context->heap;
    struct heap_slab **link = heap && heap->bytes > kept ? largest_unused(heap, seconds) : NULL;
    struct heap_slab *slab =
        link && context_is_idle(context, patience) ? withdraw(heap, link) : NULL;
    device_unlock();
    if (!slab)
        return false;
    (void)IN_CONTEXT(context, driver.cuMemFree((CUdeviceptr)slab->slab.at));
    free(slab);
    return true;
}

static bool take(struct context *context, size_t bytes, struct heap_block *block)
{
    device_lock();
    /* Peers must map each slab that a relay has been in. */
    if (!context->heap && (context->heap = calloc(1, sizeof *context->heap)))
        context->heap->slabs = (struct slabs){.step = HEAP_STEP, .is_steady = true};
    if (context->heap)
        block->at = slab_take(&context->heap->slabs, bytes, grow, context, &block->slab);
    device_unlock();
    return block->at != NULL;
}

bool heap_take(struct context *context, size_t bytes, struct heap_block *block)
{
    *block = (struct heap_block){0};
    while (!take(context, bytes, block)) {
        if (bytes > settings.device_limit ||
            !shrink(context, 0, MAKES_WAY_SECONDS, PATIENCE_NONE)) {
            report_fallback(FALLBACK_DEVICE_MEMORY);
            return false;
        }
    }
    return true;
}

void heap_give(struct heap_block *block)
{
    if (!block->at)
        return;
    device_lock();
    slab_give(block->slab, block->at);
    ((struct heap_slab *)block->slab)->given_at = job_clock();
    device_unlock();
    *block = (struct heap_block){0};
}

struct allocation heap_allocation(const struct heap_block *block)
{
    return ((const struct heap_slab *)block->slab)->allocation;
}

void heap_trim(double seconds, enum patience patience)
{
    if (device_bytes <= HEAP_KEPT)
        return;
    for (struct context *context = context_next(NULL); context; context = context_next(context))
        while (shrink(context, HEAP_KEPT, seconds, patience))
            continue;
}

void heap_abandon(struct context *context)
{
    if (!context->heap)
        return;
    device_bytes -= context->heap->bytes;
    report_gauge(GAUGE_DEVICE, device_bytes);
    context->heap->bytes = 0;
}

void heap_close(struct context *context)
{
    for (struct heap_slab *slab = context->heap ? context->heap->all : NULL; slab;
         slab = slab->next)
        driver.cuMemFree((CUdeviceptr)slab->slab.at);
    heap_abandon(context);
}
