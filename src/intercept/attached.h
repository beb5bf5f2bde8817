/* Buffers attached for MPI_Bsend. Their contents are MPI's own business, so the host MPI gets host
 * memory of the same size in place of a device buffer, which is never touched. Thread-safe.
 */
#ifndef GPUMPI_INTERCEPT_ATTACHED_H
#define GPUMPI_INTERCEPT_ATTACHED_H

#include "pipeline/call.h"

/* Swaps a device buffer for its stand-in. */
void attached_replace(struct call *call, void **buffer, MPI_Count size);

/* If `*buffer` is a stand-in, frees it and puts back the program's pointer. */
void attached_restore(void **buffer);

#endif
