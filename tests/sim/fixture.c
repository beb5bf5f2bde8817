#include "fixture.h"

#include <sys/mman.h>

#include "../../sim/gather.h"

__asm__(".pushsection .rodata\n.balign 16\n.globl gather_image\ngather_image:\n"
        ".incbin \"sim/gather.fatbin\"\n.popsection");

CUcontext use_gpu(void)
{
    CUcontext context;
    CUDA_OK(cuInit(0));
    CUDA_OK(cuDevicePrimaryCtxRetain(&context, 0));
    CUDA_OK(cuCtxSetCurrent(context));
    return context;
}

CUdeviceptr new_device_memory(size_t bytes)
{
    CUdeviceptr pointer;
    CUDA_OK(cuMemAlloc(&pointer, bytes));
    return pointer;
}

void *new_pages(size_t bytes)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CUDA_OK(pages == MAP_FAILED);
    return pages;
}

CUstream new_stream(unsigned flags)
{
    CUstream stream;
    CUDA_OK(cuStreamCreate(&stream, flags));
    return stream;
}

CUevent new_event(void)
{
    CUevent event;
    CUDA_OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    return event;
}

CUdeviceptr new_vmm_memory(int granules, int mapped)
{
    CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    CUmemAccessDesc access = {location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr base;
    CUDA_OK(cuMemAddressReserve(&base, granules * GRANULE, 0, 0, 0));
    for (int i = 0; i < mapped; i++) {
        CUmemGenericAllocationHandle handle;
        CUDA_OK(cuMemCreate(&handle, GRANULE, &properties, 0));
        CUDA_OK(cuMemMap(base + i * GRANULE, GRANULE, 0, handle, 0));
        CUDA_OK(cuMemRelease(handle));
    }
    CUDA_OK(cuMemSetAccess(base, mapped * GRANULE, &access, 1));
    return base;
}

int peek(CUdeviceptr pointer)
{
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    int value = 0;
    CUDA_OK(cuMemcpyDtoHAsync(&value, pointer, sizeof value, stream));
    CUDA_OK(cuStreamSynchronize(stream));
    CUDA_OK(cuStreamDestroy(stream));
    return value;
}

void *as_pointer(CUdeviceptr pointer)
{
    return (void *)(uintptr_t)pointer; // NOLINT(performance-no-int-to-ptr)
}

CUfunction load_gather(void)
{
    CUmodule module;
    CUfunction function;
    CUDA_OK(cuModuleLoadData(&module, gather_image));
    RETURNS(cuModuleGetFunction(&function, module, "no_such_kernel"), ERROR_NOT_FOUND);
    CUDA_OK(cuModuleGetFunction(&function, module, "sim_gather"));
    return function;
}

CUresult launch_gather(CUfunction gather, CUdeviceptr to, CUdeviceptr source, CUstream stream)
{
    CUdeviceptr sources = new_device_memory(sizeof source);
    struct gather_arguments arguments = {as_pointer(to), as_pointer(sources), 1};
    void *parameters[] = {&arguments};
    CUDA_OK(cuMemcpyHtoDAsync(sources, &source, sizeof source, stream));
    return cuLaunchKernel(gather, 3, 1, 1, 64, 1, 1, 0, stream, parameters, NULL);
}
