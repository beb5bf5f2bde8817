/* Keeps two faults of host MPIs, both in truncated receives, from being made worse by gpumpi. Each
 * matters only to a program that survives errors, so the others pay for neither.
 */
#ifndef GPUMPI_P2P_TRUNCATION_H
#define GPUMPI_P2P_TRUNCATION_H

#include <stdbool.h>
#include <stddef.h>

#include "core/host.h"

/* Open MPI's ob1 (4.1 and 5.0) copies the whole of a long message into a contiguous buffer however
 * short, which here would overwrite other images. It does check a buffer that has a gap. */
bool truncation_can_overrun(MPI_Comm comm);

/* A committed type for `bytes` in a row and one more after a gap. The caller frees it. */
#define TRUNCATION_GUARD_BYTES 2
int truncation_guarded_type(size_t bytes, MPI_Datatype *type);

/* MPICH 4.0 raises the errors of MPI_Test and MPI_Wait on MPI_COMM_WORLD. Says whether that would
 * end the job though `comm` lets errors pass. */
bool truncation_would_be_fatal(MPI_Comm comm);

/* MPI_Test for such a receive. Its error comes back as gpumpi's own, not yet raised. */
int truncation_test(MPI_Request *request, int *done, MPI_Status *status);

#endif
