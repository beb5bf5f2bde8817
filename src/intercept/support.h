/* Answers programs that ask whether MPI takes CUDA memory. */
#ifndef GPUMPI_INTERCEPT_SUPPORT_H
#define GPUMPI_INTERCEPT_SUPPORT_H

#include "core/host.h"

/* 1 if every family of calls takes device buffers under GPUMPI_STAGING. Works before MPI_Init. */
int support_cuda(void);

#endif
