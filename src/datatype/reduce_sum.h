/* Open MPI's vectorised MPI_SUM saturates integers of 8 and 16 bits, while its scalar loop and
 * gpumpi's kernel wrap around, so a sum would depend on its length and its route. Where a host does
 * that, an operation of gpumpi's stands in for it. Ranks must give a collective the same operation,
 * so this holds for host buffers too.
 */
#ifndef GPUMPI_DATATYPE_REDUCE_SUM_H
#define GPUMPI_DATATYPE_REDUCE_SUM_H

#include "core/host.h"

/* Collective over the job, once it has agreed; call after datatype_start. */
void reduce_sum_join(void);

/* The operation to hand to the host MPI in place of `op`. */
MPI_Op reduce_op_for_host(MPI_Op op, MPI_Datatype type);

#endif
