/* The dialect of gpumpi's kernels, for .cu files. A kernel takes one struct by value, uses neither
 * shared memory nor barriers, does nothing if that is all zeroes, and is right on any
 * one-dimensional grid. That keeps it plain enough to compile for a CPU as well, with these macros
 * defined beforehand.
 */
#ifndef GPUMPI_DEVICE_KERNEL_H
#define GPUMPI_DEVICE_KERNEL_H

#ifndef GPUMPI_KERNEL
/* GPUMPI_KERNEL(name, struct_type) { ... uses `args` ... } */
#define GPUMPI_KERNEL(name, type) extern "C" __global__ void name(const __grid_constant__ type args)
#endif

/* A gate is a pinned word that says, only when a queued kernel runs, whether it is to do anything.
 * A kernel that may be launched on a gated stream takes the stream's gate, and begins with this. */
#define RETURN_IF_SHUT(gate)                                                                       \
    if ((gate) && !*(gate))                                                                        \
    return

/* Runs the body once for each `index` below `count`, spread over the grid. */
#define FOR_EACH_ITEM(index, count)                                                                \
    for (size_t index = blockIdx.x * (size_t)blockDim.x + threadIdx.x; index < (count);            \
         index += (size_t)gridDim.x * blockDim.x)

#endif
