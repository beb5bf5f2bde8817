#include "memory.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* The driver is not linked, so that a test can also run where there is none. */
#define DRIVER(function) ((__typeof__(&(function)))driver_function(#function))

static void *driver_function(const char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *function = driver ? dlsym(driver, name) : NULL;
    if (!function) {
        FAIL("the CUDA driver has no %s", name);
        abort();
    }
    return function;
}

const char *mem_kind_name(enum mem_kind kind)
{
    static const char *const names[MEM_KINDS] = {"host",    "device", "pinned",
                                                 "managed", "pool",   "VMM"};
    return names[kind];
}

static cudaStream_t stream_begin(void)
{
    cudaStream_t stream = NULL;
    CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static void stream_end(cudaStream_t stream)
{
    CUDA_OK(cudaStreamSynchronize(stream));
    CUDA_OK(cudaStreamDestroy(stream));
}

static CUmemAllocationProp vmm_properties(void)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED};
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUDA_OK(cudaFree(NULL));
    CUDA_OK(cudaGetDevice(&properties.location.id));
    return properties;
}

/* The memory lies across two mappings of this size, with `vmm_before(size)` bytes in the first. */
static size_t vmm_mapping_size(size_t size)
{
    CUmemAllocationProp properties = vmm_properties();
    size_t unit = 0;
    CUDA_OK(DRIVER(cuMemGetAllocationGranularity)(&unit, &properties,
                                                  CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    return (size / 2 + BUFFER_GUARD + unit) / unit * unit;
}

static size_t vmm_before(size_t size)
{
    return size / 2 / 16 * 16;
}

static void *vmm_allocate(size_t size)
{
    CUmemAllocationProp properties = vmm_properties();
    size_t mapping = vmm_mapping_size(size);
    CUdeviceptr base = 0;
    CUDA_OK(DRIVER(cuMemAddressReserve)(&base, 2 * mapping, 0, 0, 0));
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle = 0;
        CUDA_OK(DRIVER(cuMemCreate)(&handle, mapping, &properties, 0));
        CUDA_OK(DRIVER(cuMemMap)(base + i * mapping, mapping, 0, handle, 0));
        CUDA_OK(DRIVER(cuMemRelease)(handle));
    }
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUDA_OK(DRIVER(cuMemSetAccess)(base, 2 * mapping, &access, 1));
    return (void *)(uintptr_t)(base + mapping - vmm_before(size));
}

static void vmm_free(void *memory, size_t size)
{
    size_t mapping = vmm_mapping_size(size);
    CUdeviceptr base = (uintptr_t)memory + vmm_before(size) - mapping;
    CUDA_OK(DRIVER(cuMemUnmap)(base, mapping));
    CUDA_OK(DRIVER(cuMemUnmap)(base + mapping, mapping));
    CUDA_OK(DRIVER(cuMemAddressFree)(base, 2 * mapping));
}

void *mem_allocate(enum mem_kind kind, size_t size)
{
    void *memory = NULL;
    if (kind == MEM_HOST) {
        memory = test_alloc(size);
    } else if (kind == MEM_DEVICE) {
        CUDA_OK(cudaMalloc(&memory, size));
    } else if (kind == MEM_PINNED) {
        CUDA_OK(cudaMallocHost(&memory, size));
    } else if (kind == MEM_MANAGED) {
        CUDA_OK(cudaMallocManaged(&memory, size, cudaMemAttachGlobal));
    } else if (kind == MEM_POOL) {
        cudaStream_t stream = stream_begin();
        CUDA_OK(cudaMallocAsync(&memory, size, stream));
        stream_end(stream);
    } else {
        memory = vmm_allocate(size);
    }
    return memory;
}

void mem_free(enum mem_kind kind, void *memory, size_t size)
{
    if (kind == MEM_HOST) {
        free(memory);
    } else if (kind == MEM_PINNED) {
        CUDA_OK(cudaFreeHost(memory));
    } else if (kind == MEM_POOL) {
        cudaStream_t stream = stream_begin();
        CUDA_OK(cudaFreeAsync(memory, stream));
        stream_end(stream);
    } else if (kind == MEM_VMM) {
        vmm_free(memory, size);
    } else {
        CUDA_OK(cudaFree(memory));
    }
}

void mem_copy(enum mem_kind kind, void *to, const void *from, size_t length)
{
    if (length == 0)
        return;
    if (kind == MEM_HOST || kind == MEM_PINNED) {
        memcpy(to, from, length);
        return;
    }
    cudaStream_t stream = stream_begin();
    CUDA_OK(cudaMemcpyAsync(to, from, length, cudaMemcpyDefault, stream));
    stream_end(stream);
}
