/* Answers programs that ask whether MPI takes CUDA memory. */
#ifndef GPUMPI_INTERCEPT_SUPPORT_H
#define GPUMPI_INTERCEPT_SUPPORT_H

#include "core/host.h"

/* 1 if every family of calls takes device buffers under GPUMPI_STAGING. Works before MPI_Init. */
int support_cuda(void);

/* Adds CUDA's kinds to the info's mpi_memory_alloc_kinds, if the host MPI set that key. */
int support_add_memory_kinds(MPI_Info info);

#endif
