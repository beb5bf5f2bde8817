/* The CUDA driver, reached through one table: driver.cuMemAlloc(...). Each function is resolved at
 * a fixed version. Until cuInit is called, all memory is host memory. gpumpi calls it only in
 * context_create. Only device and ptrquery include this header.
 */
#ifndef GPUMPI_DEVICE_DRIVER_H
#define GPUMPI_DEVICE_DRIVER_H

#include <stdbool.h>

#include <cuda.h>
#include <cudaTypedefs.h>

/* Field, version of its type, and suffix of the exported symbol. */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuCtxGetCurrent, 4000, "")                                                                   \
    X(cuCtxGetDevice, 2000, "")                                                                    \
    X(cuCtxGetId, 12000, "")                                                                       \
    X(cuCtxPopCurrent, 4000, "_v2")                                                                \
    X(cuCtxPushCurrent, 4000, "_v2")                                                               \
    X(cuCtxSynchronize, 2000, "")                                                                  \
    X(cuDeviceGet, 2000, "")                                                                       \
    X(cuDeviceGetAttribute, 2000, "")                                                              \
    X(cuDeviceGetCount, 2000, "")                                                                  \
    X(cuDeviceGetUuid, 11040, "_v2")                                                               \
    X(cuDevicePrimaryCtxGetState, 7000, "")                                                        \
    X(cuDevicePrimaryCtxRelease, 11000, "_v2")                                                     \
    X(cuDevicePrimaryCtxRetain, 7000, "")                                                          \
    X(cuDriverGetVersion, 2020, "")                                                                \
    X(cuEventCreate, 2000, "")                                                                     \
    X(cuEventDestroy, 4000, "_v2")                                                                 \
    X(cuEventQuery, 2000, "")                                                                      \
    X(cuEventRecord, 2000, "")                                                                     \
    X(cuGetErrorName, 6000, "")                                                                    \
    X(cuGraphRetainUserObject, 11030, "")                                                          \
    X(cuInit, 2000, "")                                                                            \
    X(cuIpcCloseMemHandle, 4010, "")                                                               \
    X(cuIpcGetMemHandle, 4010, "")                                                                 \
    X(cuIpcOpenMemHandle, 11000, "_v2")                                                            \
    X(cuLaunchKernel, 4000, "")                                                                    \
    X(cuMemAlloc, 3020, "_v2")                                                                     \
    X(cuMemFree, 3020, "_v2")                                                                      \
    X(cuMemHostGetDevicePointer, 3020, "_v2")                                                      \
    X(cuMemHostRegister, 6050, "_v2")                                                              \
    X(cuMemHostUnregister, 4000, "")                                                               \
    X(cuMemcpy2DAsync, 3020, "_v2")                                                                \
    X(cuMemcpyAsync, 4000, "")                                                                     \
    X(cuMemcpyDtoHAsync, 3020, "_v2")                                                              \
    X(cuMemcpyHtoDAsync, 3020, "_v2")                                                              \
    X(cuModuleGetFunction, 2000, "")                                                               \
    X(cuModuleLoadData, 2000, "")                                                                  \
    X(cuModuleUnload, 2000, "")                                                                    \
    X(cuPointerGetAttributes, 7000, "")                                                            \
    X(cuStreamBatchMemOp, 11070, "_v2")                                                            \
    X(cuStreamCreate, 2000, "")                                                                    \
    X(cuStreamDestroy, 4000, "_v2")                                                                \
    X(cuStreamGetCaptureInfo, 11030, "_v2")                                                        \
    X(cuStreamGetCtx, 9020, "")                                                                    \
    X(cuUserObjectCreate, 11030, "")                                                               \
    X(cuUserObjectRelease, 11030, "")                                                              \
    X(cuStreamIsCapturing, 10000, "")                                                              \
    X(cuStreamQuery, 2000, "")                                                                     \
    X(cuStreamSynchronize, 2000, "")                                                               \
    X(cuStreamWaitEvent, 3020, "")                                                                 \
    X(cuThreadExchangeStreamCaptureMode, 10010, "")

/* cuda.h renames some functions by macro. It renames the fields alike, so callers see no change. */
struct driver {
    bool loaded;
#define DRIVER_FIELD(name, version, suffix) PFN_##name##_v##version name;
    DRIVER_FUNCTIONS(DRIVER_FIELD)
#undef DRIVER_FIELD
    CUresult (*cuCtxRecordEvent)(CUcontext context, CUevent event); /* NULL before 12.5 */
};

extern struct driver driver;

/* Opens libcuda.so.1 if the machine has one; silent if not. Stops the job if it is older than 12.0.
 */
void driver_load(void);

/* 0 for CUDA_SUCCESS, else gpumpi's error saying that `what` failed and how. */
int driver_check(CUresult result, const char *what);

#endif
