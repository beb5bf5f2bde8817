/* Kernels compiled for the CPU (see dialect.h), and the running of one.
 *
 * They are compiled with a call before each memory access. That call faults the kernel unless a GPU
 * could make the access, and makes the device pages concerned accessible until the kernel ends.
 */
#ifndef GPUMPI_SIM_KERNEL_H
#define GPUMPI_SIM_KERNEL_H

#include <stddef.h>

#include <cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

struct context;

struct sim_kernel {
    const char *name;
    size_t argument_bytes;
    void (*run)(const void *argument);
    struct sim_kernel *next;
};

/* Filled as the library loads. */
extern struct sim_kernel *sim_kernels;

struct sim_dim {
    unsigned x;
};

/* Which thread of which grid is running. */
extern struct sim_dim gridDim, blockDim, blockIdx, threadIdx;

void kernel_access(const void *address, size_t bytes);

/* Runs every thread in turn, and returns the fault that stopped it, if any. */
CUresult kernel_run(const struct sim_kernel *kernel, const struct context *context, unsigned blocks,
                    unsigned threads, const void *argument);

#ifdef __cplusplus
}
#endif

#endif
