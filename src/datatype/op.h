/* The program's own reduction operations. One may be freed while a call that uses it has yet to
 * reach the host MPI, so the host is told only after the last hold has ended. Thread-safe.
 */
#ifndef GPUMPI_DATATYPE_OP_H
#define GPUMPI_DATATYPE_OP_H

#include <stdbool.h>

#include "core/host.h"

bool op_is_user_defined(MPI_Op op);

/* Whether the host MPI would accept the pairing in a reduction. */
bool op_suits_host(MPI_Op op, MPI_Datatype type);

/* Both do nothing for a predefined operation. Releasing may call the host MPI. */
int op_hold(MPI_Op op);
void op_release(MPI_Op op);

/* MPI_Op_free. */
int op_free(MPI_Op *op);

#endif
