/* The buffers of a reduction. An operation belongs to one datatype and expects its layout, so
 * their images keep the gaps, and the host MPI gets the program's own type. Errors go to the call.
 */
#ifndef GPUMPI_COLL_OPERAND_H
#define GPUMPI_COLL_OPERAND_H

#include "coll/collective.h"

/* Stages `read` elements of input, which may be in place, and `written` elements of result. */
void operands_stage(struct call *call, const struct blocks *send, MPI_Count read,
                    const struct blocks *recv, MPI_Count written);

/* MPI_Reduce_local: serves the call with a kernel if it can, and otherwise stages it. */
void operands_reduce_locally(struct call *call, const struct blocks *in, const struct blocks *inout,
                             MPI_Op op);

#endif
