/* Tells the layers below of each communicator that the program makes or frees. */
#ifndef GPUMPI_INTERCEPT_COMMUNICATORS_H
#define GPUMPI_INTERCEPT_COMMUNICATORS_H

#include "core/error.h"

/* Follows a blocking constructor that gave `result`, and returns the code for the program. `parent`
 * has all of the new communicator's processes, or is MPI_COMM_NULL. */
int communicators_made(const struct origin *origin, int result, MPI_Comm parent,
                       const MPI_Comm *made);

/* MPI_Comm_idup, or with `info` MPI_Comm_idup_with_info. */
int communicators_idup(const struct origin *origin, MPI_Comm comm, const MPI_Info *info,
                       MPI_Comm *made, MPI_Request *request);

/* These follow MPIX_Threadcomm_init, _start and _finish, and return the code for the program. */
int communicators_expect_threads(int result);
int communicators_joined(const struct origin *origin, int result, MPI_Comm comm);
int communicators_left(int result, MPI_Comm comm);

/* MPI_Comm_free, or with `disconnect` MPI_Comm_disconnect. */
int communicators_free(const struct origin *origin, MPI_Comm *comm, bool disconnect);

#endif
