/* What the host MPI can do with device pointers by itself. */
#ifndef GPUMPI_CORE_BACKEND_H
#define GPUMPI_CORE_BACKEND_H

#include <stdbool.h>

/* The host MPI's own claim, unless GPUMPI_HOST_CUDA overrides it. */
bool backend_supports_cuda(void);

/* Stops the job if passthrough is forced on a host MPI without CUDA support. */
void backend_start(void);

/* Collective. Call once the job has agreed, and before the ranks cooperate in anything.
 *
 * Where `auto` leaves point to point to the host MPI, this changes that family's policy to `whole`
 * on every rank, so that none sends an offer into a receive that gpumpi cannot read. */
void backend_join(void);

/* Whether `auto` hands this function contiguous data in cudaMalloc memory as it is. */
bool backend_takes(const char *call);

#endif
