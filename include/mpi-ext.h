/* The header in which programs look for MPI's CUDA support when they are compiled. It must come
 * before the host MPI's own in the include path, which gpumpi's pkg-config flags, CMake target and
 * module file arrange. */
#ifndef GPUMPI_MPI_EXT_H
#define GPUMPI_MPI_EXT_H
#pragma GCC system_header /* or -pedantic objects to #include_next */

#include <mpi.h>
#if __has_include_next(<mpi-ext.h>)
#include_next <mpi-ext.h>
#endif

/* Weak, so that a program can get these functions by preloading alone. */
#define GPUMPI_STREAM_LINKAGE __attribute__((weak))
#include "gpumpi_stream.h"

#undef MPIX_CUDA_AWARE_SUPPORT
#define MPIX_CUDA_AWARE_SUPPORT 1

#ifdef __cplusplus
extern "C" {
#endif

/* 1 if every family of calls takes device memory under GPUMPI_STAGING. Needs no MPI_Init. */
int MPIX_Query_cuda_support(void);

#ifdef __cplusplus
}
#endif

#endif
