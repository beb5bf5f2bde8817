/* The lengths of array arguments that take more than one parameter to work out. Each is 0 where the
 * call is invalid, which leaves the complaint to the host MPI.
 */
#ifndef GPUMPI_INTERCEPT_LENGTHS_H
#define GPUMPI_INTERCEPT_LENGTHS_H

#include "core/host.h"

/* The number of dimensions of a Cartesian communicator. */
MPI_Count length_of_coordinates(MPI_Comm comm);

/* The last entry, and the sum, of a host array. */
MPI_Count length_from_last(const int *array, int entries);
MPI_Count length_from_sum(const int *array, int entries);

/* `length` on the root, and 0 on the ranks where MPI ignores the argument. */
MPI_Count length_at_root(MPI_Comm comm, int root, int length);

#endif
