/* Allocation, copies and fills. Addresses say which way a copy goes, as with unified addressing. */
#include <string.h>

#include "runtime.h"

static CUdeviceptr *out(void **pointer)
{
    *pointer = NULL;
    return (CUdeviceptr *)pointer;
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    CUdeviceptr *pointer = out(devPtr);
    FORWARD(size ? cuMemAlloc(pointer, size) : CUDA_SUCCESS);
}

cudaError_t cudaMallocPitch(void **devPtr, size_t *pitch, size_t width, size_t height)
{
    FORWARD(cuMemAllocPitch(out(devPtr), pitch, width, height, 4));
}

cudaError_t cudaMallocManaged(void **devPtr, size_t size, unsigned flags)
{
    CUdeviceptr *pointer = out(devPtr);
    FORWARD(size ? cuMemAllocManaged(pointer, size, flags) : CUDA_SUCCESS);
}

cudaError_t cudaMallocAsync(void **devPtr, size_t size, cudaStream_t hStream)
{
    FORWARD(cuMemAllocAsync(out(devPtr), size, hStream));
}

cudaError_t cudaFree(void *devPtr)
{
    FORWARD(cuMemFree((uintptr_t)devPtr));
}

cudaError_t cudaFreeAsync(void *devPtr, cudaStream_t hStream)
{
    FORWARD(cuMemFreeAsync((uintptr_t)devPtr, hStream));
}

cudaError_t cudaMallocHost(void **ptr, size_t size)
{
    FORWARD(cuMemHostAlloc(ptr, size, 0));
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags)
{
    FORWARD(cuMemHostAlloc(pHost, size, flags));
}

cudaError_t cudaFreeHost(void *ptr)
{
    FORWARD(cuMemFreeHost(ptr));
}

cudaError_t cudaHostRegister(void *ptr, size_t size, unsigned flags)
{
    FORWARD(cuMemHostRegister(ptr, size, flags));
}

cudaError_t cudaHostUnregister(void *ptr)
{
    FORWARD(cuMemHostUnregister(ptr));
}

cudaError_t cudaHostGetDevicePointer(void **pDevice, void *pHost, unsigned flags)
{
    FORWARD(cuMemHostGetDevicePointer(out(pDevice), pHost, flags));
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    FORWARD(cuMemGetInfo(free, total));
}

static CUresult describe_pointer(struct cudaPointerAttributes *attributes, const void *pointer)
{
    CUpointer_attribute asked[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
        CU_POINTER_ATTRIBUTE_HOST_POINTER};
    unsigned type = 0;
    unsigned managed = 0;
    void *answers[] = {&type, &managed, &attributes->device, (void *)&attributes->devicePointer,
                       (void *)&attributes->hostPointer};
    CUresult result = cuPointerGetAttributes(5, asked, answers, (uintptr_t)pointer);
    attributes->type = managed ? cudaMemoryTypeManaged : (enum cudaMemoryType)type;
    return result;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr)
{
    FORWARD(describe_pointer(attributes, ptr));
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *devPtr)
{
    FORWARD(cuIpcGetMemHandle((CUipcMemHandle *)handle, (uintptr_t)devPtr));
}

cudaError_t cudaIpcOpenMemHandle(void **devPtr, cudaIpcMemHandle_t handle, unsigned flags)
{
    CUipcMemHandle same;
    memcpy(&same, &handle, sizeof same);
    FORWARD(cuIpcOpenMemHandle(out(devPtr), same, flags));
}

cudaError_t cudaIpcCloseMemHandle(void *devPtr)
{
    FORWARD(cuIpcCloseMemHandle((uintptr_t)devPtr));
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind)
{
    (void)kind;
    FORWARD(cuMemcpy((uintptr_t)dst, (uintptr_t)src, count));
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    (void)kind;
    FORWARD(cuMemcpyAsync((uintptr_t)dst, (uintptr_t)src, count, stream));
}

static CUDA_MEMCPY2D rows(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                          size_t width, size_t height)
{
    return (CUDA_MEMCPY2D){.dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .dstDevice = (uintptr_t)to,
                           .dstPitch = to_pitch,
                           .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .srcDevice = (uintptr_t)from,
                           .srcPitch = from_pitch,
                           .WidthInBytes = width,
                           .Height = height};
}

cudaError_t cudaMemcpy2D(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
                         size_t height, enum cudaMemcpyKind kind)
{
    CUDA_MEMCPY2D copy = rows(dst, dpitch, src, spitch, width, height);
    (void)kind;
    FORWARD(cuMemcpy2D(&copy));
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch,
                              size_t width, size_t height, enum cudaMemcpyKind kind,
                              cudaStream_t stream)
{
    CUDA_MEMCPY2D copy = rows(dst, dpitch, src, spitch, width, height);
    (void)kind;
    FORWARD(cuMemcpy2DAsync(&copy, stream));
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count)
{
    FORWARD(cuMemsetD8((uintptr_t)devPtr, (unsigned char)value, count));
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{
    FORWARD(cuMemsetD8Async((uintptr_t)devPtr, (unsigned char)value, count, stream));
}
