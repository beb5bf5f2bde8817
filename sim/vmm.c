#include "vmm.h"

#include <stdlib.h>

#include "settings.h"

struct physical {
    struct backing backing;
    int references; /* the handle, and each mapping */
};

struct mapping *vmm_mapping(const struct region *region, size_t offset)
{
    struct mapping *mapping = region->mappings;
    while (mapping && offset - mapping->offset >= mapping->bytes)
        mapping = mapping->next;
    return mapping;
}

size_t vmm_accessible_bytes(const struct region *region, size_t offset)
{
    size_t end = offset;
    for (struct mapping *m; (m = vmm_mapping(region, end)) && m->users;)
        end = m->offset + m->bytes;
    return end - offset;
}

static struct physical *physical_of(CUmemGenericAllocationHandle handle)
{
    return (struct physical *)address_of(handle);
}

static void drop(struct physical *physical)
{
    if (--physical->references > 0)
        return;
    backing_give(&physical->backing);
    free(physical);
}

/* Finds the reservation that holds a range of whole granules. */
static CUresult locate(CUdeviceptr pointer, size_t bytes, struct region **region, size_t *offset)
{
    *region = region_find(address_of(pointer));
    if (!*region || (*region)->kind != REGION_RESERVED || !bytes || (pointer | bytes) % GRANULE)
        return CUDA_ERROR_INVALID_VALUE;
    *offset = pointer - (uintptr_t)(*region)->base;
    return bytes <= (*region)->bytes - *offset ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static bool overlaps(const struct mapping *mapping, size_t offset, size_t bytes)
{
    return mapping->offset < offset + bytes && offset < mapping->offset + mapping->bytes;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *prop,
                                       CUmemAllocationGranularity_flags option)
{
    DRIVER_CALL(NEEDS_INIT);
    (void)prop, (void)option;
    *granularity = GRANULE;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags)
{
    DRIVER_CALL(NEEDS_INIT);
    (void)addr;
    if (!size || size % GRANULE || (alignment & (alignment - 1)) || flags)
        return CUDA_ERROR_INVALID_VALUE;
    struct region *region = region_add(&(struct region){.kind = REGION_RESERVED, .bytes = size},
                                       alignment > GRANULE ? alignment : GRANULE);
    if (!region)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *ptr = (uintptr_t)region->base;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size)
{
    DRIVER_CALL(NEEDS_INIT);
    struct region *region;
    size_t offset;
    TRY(locate(ptr, size, &region, &offset));
    if (size != region->bytes || region->mappings)
        return CUDA_ERROR_INVALID_VALUE;
    region_remove(region);
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags)
{
    DRIVER_CALL(NEEDS_INIT);
    struct backing backing;
    if (!size || size % GRANULE || flags || prop->type != CU_MEM_ALLOCATION_TYPE_PINNED)
        return CUDA_ERROR_INVALID_VALUE;
    if (prop->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return CUDA_ERROR_NOT_SUPPORTED;
    TRY(device_check(prop->location.id));
    TRY(backing_take(prop->location.id, size, &backing));
    struct physical *physical = malloc(sizeof *physical);
    if (!physical) {
        backing_give(&backing);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *physical = (struct physical){backing, 1};
    *handle = (uintptr_t)physical;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    drop(physical_of(handle));
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    DRIVER_CALL(NEEDS_INIT);
    struct physical *physical = physical_of(handle);
    struct region *region;
    size_t start;
    TRY(locate(ptr, size, &region, &start));
    if (!physical || offset || flags || size > physical->backing.bytes)
        return CUDA_ERROR_INVALID_VALUE;
    for (struct mapping *other = region->mappings; other; other = other->next)
        if (overlaps(other, start, size))
            return CUDA_ERROR_INVALID_VALUE;
    struct mapping *mapping = malloc(sizeof *mapping);
    if (!mapping || !region_map(region, start, size, backing_file(), physical->backing.offset)) {
        free(mapping);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *mapping = (struct mapping){.offset = start,
                                .bytes = size,
                                .physical = physical,
                                .device = physical->backing.device,
                                .id = new_buffer_id(),
                                .next = region->mappings};
    region->mappings = mapping;
    physical->references++;
    return CUDA_SUCCESS;
}

static void set_access(struct mapping *mapping, const CUmemAccessDesc *grants, size_t count)
{
    for (const CUmemAccessDesc *grant = grants; grant < grants + count; grant++) {
        unsigned device = 1U << (unsigned)grant->location.id % MAX_DEVICES;
        mapping->users &= ~device;
        mapping->users |= grant->flags == CU_MEM_ACCESS_FLAGS_PROT_NONE ? 0 : device;
    }
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
    DRIVER_CALL(NEEDS_INIT);
    struct region *region;
    size_t start;
    TRY(locate(ptr, size, &region, &start));
    if (!count || !vmm_mapping(region, start))
        return CUDA_ERROR_INVALID_VALUE;
    for (struct mapping *mapping = region->mappings; mapping; mapping = mapping->next)
        if (overlaps(mapping, start, size))
            set_access(mapping, desc, count);
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
    DRIVER_CALL(NEEDS_INIT);
    struct region *region;
    size_t start;
    TRY(locate(ptr, size, &region, &start));
    for (struct mapping **link = &region->mappings; *link;) {
        struct mapping *mapping = *link;
        if (!overlaps(mapping, start, size)) {
            link = &mapping->next;
            continue;
        }
        if (mapping->offset < start || mapping->offset + mapping->bytes > start + size)
            return CUDA_ERROR_INVALID_VALUE;
        region_map(region, mapping->offset, mapping->bytes, -1, 0);
        drop(mapping->physical);
        *link = mapping->next;
        free(mapping);
    }
    return CUDA_SUCCESS;
}
