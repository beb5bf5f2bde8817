/* The codes that the simulation returns. The runtime gives each the same number as the driver. */
#ifndef GPUMPI_SIM_ERRORS_H
#define GPUMPI_SIM_ERRORS_H

#define SIM_ERRORS(X)                                                                              \
    X(CUDA_SUCCESS, cudaSuccess, "no error")                                                       \
    X(CUDA_ERROR_INVALID_VALUE, cudaErrorInvalidValue, "invalid argument")                         \
    X(CUDA_ERROR_OUT_OF_MEMORY, cudaErrorMemoryAllocation, "out of memory")                        \
    X(CUDA_ERROR_NOT_INITIALIZED, cudaErrorInitializationError, "driver not initialized")          \
    X(CUDA_ERROR_DEINITIALIZED, cudaErrorCudartUnloading, "driver shutting down")                  \
    X(CUDA_ERROR_NO_DEVICE, cudaErrorNoDevice, "no device")                                        \
    X(CUDA_ERROR_INVALID_DEVICE, cudaErrorInvalidDevice, "no such device")                         \
    X(CUDA_ERROR_INVALID_IMAGE, cudaErrorInvalidKernelImage, "not a fat binary")                   \
    X(CUDA_ERROR_INVALID_CONTEXT, cudaErrorDeviceUninitialized, "invalid context")                 \
    X(CUDA_ERROR_MAP_FAILED, cudaErrorMapBufferObjectFailed, "mapping failed")                     \
    X(CUDA_ERROR_OPERATING_SYSTEM, cudaErrorOperatingSystem, "a system call failed")               \
    X(CUDA_ERROR_INVALID_HANDLE, cudaErrorInvalidResourceHandle, "invalid handle")                 \
    X(CUDA_ERROR_ILLEGAL_STATE, cudaErrorIllegalState, "not allowed in this state")                \
    X(CUDA_ERROR_NOT_FOUND, cudaErrorSymbolNotFound, "not found")                                  \
    X(CUDA_ERROR_NOT_READY, cudaErrorNotReady, "not ready")                                        \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, cudaErrorIllegalAddress, "illegal memory access")                \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, cudaErrorContextIsDestroyed, "context is destroyed")        \
    X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, cudaErrorHostMemoryAlreadyRegistered,             \
      "memory is already registered")                                                              \
    X(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, cudaErrorHostMemoryNotRegistered,                     \
      "memory is not registered")                                                                  \
    X(CUDA_ERROR_MISALIGNED_ADDRESS, cudaErrorMisalignedAddress, "misaligned address")             \
    X(CUDA_ERROR_NOT_PERMITTED, cudaErrorNotPermitted, "not permitted")                            \
    X(CUDA_ERROR_NOT_SUPPORTED, cudaErrorNotSupported, "not supported")                            \
    X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, cudaErrorStreamCaptureUnsupported,                    \
      "not allowed during a capture")                                                              \
    X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, cudaErrorStreamCaptureInvalidated,                    \
      "an earlier error ended the capture")                                                        \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, cudaErrorStreamCaptureImplicit,                          \
      "the legacy stream would depend on a capturing stream")                                      \
    X(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, cudaErrorStreamCaptureWrongThread,                   \
      "another thread began the capture")                                                          \
    X(CUDA_ERROR_UNKNOWN, cudaErrorUnknown, "unknown error")

#endif
