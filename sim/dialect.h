/* Included before each file in SIM_KERNELS, to make the dialect of src/device/kernel.h plain C++.
 * The toolkit's own headers supply the qualifiers and the vector types.
 */
#ifndef GPUMPI_SIM_DIALECT_H
#define GPUMPI_SIM_DIALECT_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include <vector_functions.h>

#include "kernel.h"

#define GPUMPI_KERNEL(name, type)                                                                  \
    static void name(const type &args);                                                            \
    __attribute__((constructor)) static void name##_register()                                     \
    {                                                                                              \
        static sim_kernel kernel = {#name, sizeof(type),                                           \
                                    [](const void *argument) { name(*(const type *)argument); },   \
                                    nullptr};                                                      \
        kernel.next = sim_kernels;                                                                 \
        sim_kernels = &kernel;                                                                     \
    }                                                                                              \
    static void name(const type &args)

/* The C library's own accesses are not checked. */
static inline void *checked_memcpy(void *to, const void *from, size_t bytes)
{
    kernel_access(to, bytes);
    kernel_access(from, bytes);
    return __builtin_memcpy(to, from, bytes);
}

static inline void *checked_memset(void *to, int value, size_t bytes)
{
    kernel_access(to, bytes);
    return __builtin_memset(to, value, bytes);
}

#define memcpy checked_memcpy
#define memset checked_memset

template <typename T> static inline T min(T a, T b)
{
    return b < a ? b : a;
}

template <typename T> static inline T max(T a, T b)
{
    return a < b ? b : a;
}

template <typename T> static inline T __ldg(const T *at) // NOLINT(bugprone-reserved-identifier)
{
    return *at;
}

static inline unsigned __umulhi(unsigned a, unsigned b) // NOLINT(bugprone-reserved-identifier)
{
    return (unsigned)((uint64_t)a * b >> 32);
}

static inline uint64_t __umul64hi(uint64_t a, uint64_t b) // NOLINT(bugprone-reserved-identifier)
{
    return (uint64_t)((unsigned __int128)a * b >> 64);
}

#endif
