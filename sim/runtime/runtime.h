/* A thin libcudart over the simulated driver's exported functions. */
#ifndef GPUMPI_SIM_RUNTIME_H
#define GPUMPI_SIM_RUNTIME_H

#include <stdint.h>

#include <cuda.h>
#include <cuda_runtime_api.h>

#pragma GCC visibility push(hidden)

/* Gives the thread a live context: its current one, else its device's primary one. */
CUresult runtime_enter(void);

/* Converts a driver's result, and keeps a failure for cudaGetLastError. */
cudaError_t runtime_result(CUresult result);

#pragma GCC visibility pop

/* Ends a runtime function with a driver call that needs a context. */
#define FORWARD(driver_call)                                                                       \
    CUresult entered = runtime_enter();                                                            \
    return runtime_result(entered != CUDA_SUCCESS ? entered : (driver_call))

#endif
