/* MPI_MINLOC and MPI_MAXLOC on packed pairs. The host MPI applies them only to pairs that have
 * their padding, as MPI_DOUBLE_INT does in an array, so a type and an operation of gpumpi's stand
 * in. Thread-safe.
 */
#ifndef GPUMPI_DATATYPE_REDUCE_PAIR_H
#define GPUMPI_DATATYPE_REDUCE_PAIR_H

#include <stdbool.h>

#include "core/host.h"

/* A multiple of the size of every packed pair. */
#define REDUCE_PAIR_GRAIN 960

/* Whether it is one of those operations, on a pair with padding. */
bool reduce_pair_applies(MPI_Op op, MPI_Datatype type);

/* If so, replaces both with their stand-ins, which last until MPI_Finalize. */
int reduce_pair_stand_in(MPI_Op *op, MPI_Datatype *type);

#endif
