/* Allocating, registering and freeing. */
#include <sys/mman.h>

#include "region.h"
#include "settings.h"
#include "stream.h"

static CUresult allocate_device(enum region_kind kind, struct context *context, size_t bytes,
                                CUdeviceptr *pointer)
{
    struct region model = {.kind = kind, .bytes = bytes, .device = context->device};
    if (bytes == 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (kind == REGION_DEVICE)
        model.context = context;
    TRY(backing_take(context->device, bytes, &model.backing));
    struct region *region = region_add(&model, 1);
    if (!region) {
        backing_give(&model.backing);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (!region_map(region, 0, bytes, backing_file(), model.backing.offset)) {
        region_remove(region);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *pointer = (uintptr_t)region->base;
    return CUDA_SUCCESS;
}

static bool add_visible(enum region_kind kind, struct context *context, void *base, size_t bytes)
{
    struct region model = {
        .kind = kind, .base = base, .bytes = bytes, .context = context, .device = context->device};
    return region_add(&model, 1) != NULL;
}

static CUresult allocate_visible(enum region_kind kind, struct context *context, size_t bytes,
                                 void **pointer)
{
    if (bytes == 0)
        return CUDA_ERROR_INVALID_VALUE;
    void *base = mmap(NULL, whole_granules(bytes), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (region_find(base))
        misuse("memory was unmapped while it was still registered");
    if (!add_visible(kind, context, base, bytes)) {
        munmap(base, whole_granules(bytes));
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *pointer = base;
    return CUDA_SUCCESS;
}

static struct region *region_at(const void *base, unsigned kinds)
{
    struct region *region = region_find(base);
    return region && region->base == base && (kinds >> region->kind & 1) ? region : NULL;
}

/* `kinds` has a bit for each kind that the caller may release. */
static CUresult release(const void *base, unsigned kinds)
{
    struct region *region = region_at(base, kinds);
    if (!region)
        return CUDA_ERROR_INVALID_VALUE;
    schedule_wait_context(region->context ? region->context : context_primary(region->device));
    region = region_at(base, kinds);
    if (!region)
        misuse("another thread released the memory meanwhile");
    region_remove(region);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    DRIVER_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    return allocate_device(REGION_DEVICE, call.context, bytesize, dptr);
}

CUresult cuMemAllocPitch(CUdeviceptr *dptr, size_t *pPitch, size_t WidthInBytes, size_t Height,
                         unsigned ElementSizeBytes)
{
    DRIVER_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    size_t bytes;
    if (ElementSizeBytes != 4 && ElementSizeBytes != 8 && ElementSizeBytes != 16)
        return CUDA_ERROR_INVALID_VALUE;
    *pPitch = (WidthInBytes + 511) / 512 * 512;
    if (__builtin_mul_overflow(*pPitch, Height, &bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return allocate_device(REGION_DEVICE, call.context, bytes, dptr);
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    void *base;
    if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(allocate_visible(REGION_MANAGED, call.context, bytesize, &base));
    *dptr = (uintptr_t)base;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    DRIVER_CALL(NEEDS_NO_CAPTURE);
    unsigned kinds = 1U << REGION_DEVICE | 1U << REGION_POOL | 1U << REGION_MANAGED;
    return dptr ? release(address_of(dptr), kinds) : CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct stream *stream;
    TRY(stream_use(hStream, &stream));
    *dptr = 0;
    return bytesize ? allocate_device(REGION_POOL, stream->context, bytesize, dptr) : CUDA_SUCCESS;
}

static CUresult free_in_order(const void *data)
{
    struct region *region =
        region_at(*(void *const *)data, 1U << REGION_POOL | 1U << REGION_DEVICE);
    if (region)
        region_remove(region);
    return region ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct stream *stream;
    void *base = address_of(dptr);
    TRY(stream_use(hStream, &stream));
    if (!region_at(base, 1U << REGION_POOL | 1U << REGION_DEVICE))
        return base ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    return schedule_work(stream, free_in_order, (void *)&base, sizeof base);
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
    DRIVER_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    (void)Flags;
    *pp = NULL;
    return bytesize ? allocate_visible(REGION_PINNED, call.context, bytesize, pp) : CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void **pp, size_t bytesize)
{
    DRIVER_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    *pp = NULL;
    return bytesize ? allocate_visible(REGION_PINNED, call.context, bytesize, pp) : CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p)
{
    DRIVER_CALL(NEEDS_NO_CAPTURE);
    return p ? release(p, 1U << REGION_PINNED) : CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags)
{
    DRIVER_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    (void)Flags;
    if (bytesize == 0 || in_device_space(p) || !is_mapped(p, bytesize))
        return CUDA_ERROR_INVALID_VALUE;
    struct region *next = region_next(p);
    if (next && (uintptr_t)next->base < (uintptr_t)p + bytesize)
        return next->kind == REGION_REGISTERED ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                               : CUDA_ERROR_INVALID_VALUE;
    return add_visible(REGION_REGISTERED, call.context, p, bytesize) ? CUDA_SUCCESS
                                                                     : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemHostUnregister(void *p)
{
    DRIVER_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    if (!region_find(p))
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    return release(p, 1U << REGION_REGISTERED);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct region *region = region_find(p);
    if (Flags || !region || !region_is_host(region))
        return CUDA_ERROR_INVALID_VALUE;
    *pdptr = (uintptr_t)p;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    *total = settings.memory;
    *free = settings.memory - backing_in_use(call.context->device);
    return CUDA_SUCCESS;
}
