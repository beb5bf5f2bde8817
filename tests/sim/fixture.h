/* What the tests of the driver share. They call the driver directly and run without gpumpi. */
#ifndef GPUMPI_TESTS_SIM_FIXTURE_H
#define GPUMPI_TESTS_SIM_FIXTURE_H

#include <cuda.h>

#include "../support/harness.h"

#define RETURNS(call, code) EXPECT_EQ(call, CUDA_##code)

/* Makes device 0's primary context current, and returns it. */
CUcontext use_gpu(void);

CUdeviceptr new_device_memory(size_t bytes);
void *new_pages(size_t bytes);
CUstream new_stream(unsigned flags);
CUevent new_event(void);

/* Reserves `granules` and maps the first `mapped`, each to an allocation of its own. */
CUdeviceptr new_vmm_memory(int granules, int mapped);
#define GRANULE (2 * MIB)

/* Reads on a stream that waits for no other. */
int peek(CUdeviceptr pointer);

void *as_pointer(CUdeviceptr pointer);

extern const char gather_image[] __attribute__((visibility("hidden")));

CUfunction load_gather(void);

/* Queues to[0] = *source, with the pointer `source` held in device memory. */
CUresult launch_gather(CUfunction gather, CUdeviceptr to, CUdeviceptr source, CUstream stream);

#endif
