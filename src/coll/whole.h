/* Stages the blocks of a collective whole. An image holds just the blocks, packed, and the host MPI
 * gets displacements and types to match. Errors go to the call.
 */
#ifndef GPUMPI_COLL_WHOLE_H
#define GPUMPI_COLL_WHOLE_H

#include "coll/collective.h"

/* For collectives that do not reduce. */
void whole_stage(const struct collective *collective);

#endif
