/* What the driver says about an address. */
#include <dlfcn.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "settings.h"
#include "vmm.h"

struct facts {
    unsigned type; /* 0 for an address that the driver does not know */
    struct context *context;
    int device;
    unsigned long long id;
    char *base;
    size_t bytes;
    bool managed, exportable;
    void *host_pointer, *device_pointer;
};

/* gpumpi knows that memory below the program break is the host's, and does not ask about it. With a
 * page in the way of the break, malloc takes all its memory from mmap instead. */
__attribute__((constructor)) static void keep_malloc_above_the_break(void)
{
    if (settings_read_ordinary() == ORDINARY_HOST)
        return;
    malloc_trim(0);
    void *end = address_of(whole_pages((uintptr_t)sbrk(0)));
    (void)mmap(end, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
}

/* Static data never does: some of MPI's sentinels are the addresses of variables. */
static bool passes_for_device_memory(const void *address)
{
    Dl_info file;
    return settings.ordinary != ORDINARY_HOST && !in_device_space(address) &&
           is_mapped(address, 1) && !dladdr(address, &file);
}

static struct facts ordinary_facts(void *address)
{
    if (!passes_for_device_memory(address))
        return (struct facts){.device = CU_DEVICE_INVALID, .host_pointer = address};
    bool managed = settings.ordinary == ORDINARY_MANAGED;
    return (struct facts){.type = CU_MEMORYTYPE_DEVICE,
                          .context = context_primary(0),
                          .managed = managed,
                          .host_pointer = managed ? address : NULL,
                          .device_pointer = address};
}

static struct facts facts_about(char *address)
{
    struct region *region = region_find(address);
    if (!region)
        return ordinary_facts(address);
    struct facts facts = {
        .type = region_is_host(region) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
        .context = region->context,
        .device = region->device,
        .id = region->id,
        .base = region->base,
        .bytes = region->bytes,
        .managed = region->kind == REGION_MANAGED,
        .exportable = region->kind == REGION_DEVICE,
        .host_pointer = region_is_hidden(region) ? NULL : address,
        .device_pointer = address,
    };
    if (region->kind == REGION_RESERVED) {
        struct mapping *mapping = vmm_mapping(region, (size_t)(address - region->base));
        if (!mapping)
            return ordinary_facts(address);
        facts.device = mapping->device;
        facts.id = mapping->id;
    }
    return facts;
}

static CUresult answer(const struct facts *facts, CUpointer_attribute attribute, void *data)
{
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)data = (CUcontext)facts->context;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)data = facts->type;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)data = (uintptr_t)facts->device_pointer;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(void **)data = facts->host_pointer;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)data = facts->id;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)data = facts->managed;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)data = facts->device;
        break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(unsigned *)data = facts->exportable;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        memcpy(data, (const void *)&facts->base, sizeof facts->base);
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)data = facts->bytes;
        break;
    case CU_POINTER_ATTRIBUTE_MAPPED:
        *(unsigned *)data = facts->type != 0;
        break;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr)
{
    DRIVER_CALL(NEEDS_INIT);
    struct facts facts = facts_about(address_of(ptr));
    for (unsigned i = 0; i < numAttributes; i++)
        TRY(answer(&facts, attributes[i], data[i]));
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    DRIVER_CALL(NEEDS_INIT);
    struct facts facts = facts_about(address_of(ptr));
    return facts.type ? answer(&facts, attribute, data) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetAddressRange(CUdeviceptr *pbase, size_t *psize, CUdeviceptr dptr)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct facts facts = facts_about(address_of(dptr));
    if (!facts.bytes)
        return CUDA_ERROR_NOT_FOUND;
    struct mapping *mapping = vmm_mapping(region_find(facts.base), dptr - (uintptr_t)facts.base);
    if (pbase)
        *pbase = (uintptr_t)facts.base + (mapping ? mapping->offset : 0);
    if (psize)
        *psize = mapping ? mapping->bytes : facts.bytes;
    return CUDA_SUCCESS;
}
