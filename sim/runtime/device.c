/* Devices, contexts and errors. */
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "../errors.h"
#include "../settings.h"
#include "runtime.h"

static _Thread_local int chosen_device;
static _Thread_local cudaError_t last_error;

cudaError_t runtime_result(CUresult result)
{
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY)
        last_error = (cudaError_t)result;
    return (cudaError_t)result;
}

static CUresult use_primary(int device)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static CUcontext retained[MAX_DEVICES];
    unsigned flags;
    int active;
    pthread_mutex_lock(&lock);
    CUresult result = cuInit(0);
    if (result == CUDA_SUCCESS)
        result = cuDevicePrimaryCtxGetState(device, &flags, &active);
    if (result == CUDA_SUCCESS && (!active || !retained[device]))
        result = cuDevicePrimaryCtxRetain(&retained[device], device);
    if (result == CUDA_SUCCESS)
        result = cuCtxSetCurrent(retained[device]);
    pthread_mutex_unlock(&lock);
    if (result == CUDA_SUCCESS)
        chosen_device = device;
    return result;
}

CUresult runtime_enter(void)
{
    return cuCtxGetDevice(&chosen_device) == CUDA_SUCCESS ? CUDA_SUCCESS
                                                          : use_primary(chosen_device);
}

cudaError_t cudaSetDevice(int device)
{
    return runtime_result(use_primary(device));
}

cudaError_t cudaGetDevice(int *device)
{
    CUresult result = cuInit(0);
    if (cuCtxGetDevice(device) != CUDA_SUCCESS)
        *device = chosen_device;
    return runtime_result(result);
}

cudaError_t cudaGetDeviceCount(int *count)
{
    CUresult result = cuInit(0);
    *count = 0;
    return runtime_result(result != CUDA_SUCCESS ? result : cuDeviceGetCount(count));
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device)
{
    CUresult result = cuInit(0);
    if (result == CUDA_SUCCESS)
        result = cuDeviceGetAttribute(value, (CUdevice_attribute)attr, device);
    return runtime_result(result);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device)
{
    const struct {
        int *field;
        enum cudaDeviceAttr attribute;
    } fields[] = {{&prop->major, cudaDevAttrComputeCapabilityMajor},
                  {&prop->multiProcessorCount, cudaDevAttrMultiProcessorCount},
                  {&prop->maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock},
                  {&prop->warpSize, cudaDevAttrWarpSize},
                  {&prop->unifiedAddressing, cudaDevAttrUnifiedAddressing},
                  {&prop->managedMemory, cudaDevAttrManagedMemory},
                  {&prop->canMapHostMemory, cudaDevAttrCanMapHostMemory},
                  {&prop->memoryPoolsSupported, cudaDevAttrMemoryPoolsSupported}};
    memset(prop, 0, sizeof *prop);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        cudaError_t error = cudaDeviceGetAttribute(fields[i].field, fields[i].attribute, device);
        if (error != cudaSuccess)
            return error;
    }
    cuDeviceGetName(prop->name, sizeof prop->name, device);
    cuDeviceGetUuid(&prop->uuid, device);
    return runtime_result(cuDeviceTotalMem(&prop->totalGlobalMem, device));
}

cudaError_t cudaDeviceSynchronize(void)
{
    FORWARD(cuCtxSynchronize());
}

cudaError_t cudaDeviceReset(void)
{
    int device;
    cudaError_t error = cudaGetDevice(&device);
    return error != cudaSuccess ? error : runtime_result(cuDevicePrimaryCtxReset(device));
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    return runtime_result(cuDriverGetVersion(driverVersion));
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion)
{
    *runtimeVersion = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaPeekAtLastError(void)
{
    return last_error;
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

static const char *describe(cudaError_t error, bool by_name)
{
#define DESCRIBE(driver, runtime, text) {runtime, #runtime, text},
    static const struct {
        cudaError_t code;
        const char *name, *text;
    } known[] = {SIM_ERRORS(DESCRIBE)};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (known[i].code == error)
            return by_name ? known[i].name : known[i].text;
    return "unrecognized error code";
}

const char *cudaGetErrorName(cudaError_t error)
{
    return describe(error, true);
}

const char *cudaGetErrorString(cudaError_t error)
{
    return describe(error, false);
}
