#include "device/heap.h"

#include <stdlib.h>

#include "core/job.h"
#include "core/report.h"
#include "core/settings.h"
#include "core/slab.h"
#include "device/internal.h"

#define HEAP_STEP ((size_t)2 << 20)

struct heap_slab {
    struct slab slab;
    struct context *context;
    unsigned long long allocation_id;
    struct heap_slab *next;
};

/* The records outlast their device memory, because blocks may be given back after a reset. */
struct heap {
    struct slabs slabs;
    struct heap_slab *all;
    size_t bytes;
};

static size_t device_bytes;

static CUresult allocate(struct heap_slab *slab)
{
    CUdeviceptr at;
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    void *answer = &slab->allocation_id;
    CUresult result = driver.cuMemAlloc(&at, slab->slab.bytes);
    if (result != CUDA_SUCCESS)
        return result;
    slab->slab.at = (char *)at;
    result = driver.cuPointerGetAttributes(1, &attribute, &answer, at);
    if (result != CUDA_SUCCESS)
        driver.cuMemFree(at);
    return result;
}

static struct slab *grow(size_t bytes, void *argument)
{
    struct context *context = argument;
    if (bytes > settings.device_limit - device_bytes)
        return NULL;
    struct heap_slab *slab = malloc(sizeof *slab);
    if (!slab)
        return NULL;
    *slab = (struct heap_slab){.slab.bytes = bytes, .context = context, .next = context->heap->all};
    if (IN_CONTEXT(context, allocate(slab)) != CUDA_SUCCESS) {
        free(slab);
        return NULL;
    }
    context->heap->all = slab;
    context->heap->bytes += bytes;
    device_bytes += bytes;
    report_gauge(GAUGE_DEVICE, device_bytes);
    return &slab->slab;
}

bool heap_take(struct context *context, size_t bytes, struct heap_block *block)
{
    *block = (struct heap_block){0};
    job_lock();
    if (!context->heap && (context->heap = calloc(1, sizeof *context->heap)))
        context->heap->slabs.step = HEAP_STEP;
    if (context->heap)
        block->at = slab_take(&context->heap->slabs, bytes, grow, context, &block->slab);
    job_unlock();
    if (!block->at)
        report_fallback(FALLBACK_DEVICE_MEMORY);
    return block->at != NULL;
}

void heap_give(struct heap_block *block)
{
    if (!block->at)
        return;
    job_lock();
    slab_give(block->slab, block->at);
    job_unlock();
    *block = (struct heap_block){0};
}

bool heap_export(const struct heap_block *block, struct ipc_name *name)
{
    const struct heap_slab *slab = (const struct heap_slab *)block->slab;
    struct allocation allocation = {slab->slab.at, slab->slab.bytes, slab->allocation_id};
    return ipc_export(slab->context, &allocation, block->at, name);
}

void heap_abandon(struct context *context)
{
    if (!context->heap)
        return;
    device_bytes -= context->heap->bytes;
    context->heap->bytes = 0;
    report_gauge(GAUGE_DEVICE, device_bytes);
}

void heap_close(struct context *context)
{
    for (struct heap_slab *slab = context->heap ? context->heap->all : NULL; slab;
         slab = slab->next)
        driver.cuMemFree((CUdeviceptr)slab->slab.at);
    heap_abandon(context);
}
