/* Chooses the route of a collective, the same on every rank.
 *
 * Ranks may differ in memory kind and datatype, so what one rank knows never decides alone. Sizes
 * and settings, which are alike everywhere, say whether to agree at all; the agreement says the
 * rest.
 */
#ifndef GPUMPI_COLL_ROUTE_H
#define GPUMPI_COLL_ROUTE_H

#include "coll/survey.h"

/* Call on every rank, even one with only host buffers. Returns true if a faster route has done the
 * call or it has failed; false leaves it to the host MPI. */
bool route_serve(const struct collective *collective, struct residence residence);

#endif
