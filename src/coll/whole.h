/* Stages the blocks of a collective whole, and tells where they are. An image holds just the
 * blocks, packed, and the host MPI gets displacements and types to match. Errors go to the call.
 */
#ifndef GPUMPI_COLL_WHOLE_H
#define GPUMPI_COLL_WHOLE_H

#include "coll/collective.h"

/* Which kinds of memory hold bytes that the call touches on this rank. */
struct residence {
    bool host, device;
};

/* Brings the counts, displacements and types to the host. False after an error, or if one is a null
 * pointer, of which the host MPI will complain. */
bool whole_stage_arrays(const struct collective *collective);

struct residence whole_survey(const struct collective *collective);

/* For collectives that do not reduce. */
void whole_stage(const struct collective *collective);

#endif
