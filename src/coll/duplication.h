/* MPI_Comm_idup, from its call until its request completes. What the ranks must agree on for the
 * new communicator goes in one nonblocking collective on the parent, ahead of the host's own call.
 * The request completes only when both have, so no later call on the duplicate waits for that.
 */
#ifndef GPUMPI_COLL_DUPLICATION_H
#define GPUMPI_COLL_DUPLICATION_H

#include "coll/coll.h"

/* Whether a nonblocking collective on the communicator must reach the host MPI before that is next
 * polled, since a duplication could then overtake it on this rank only. Takes the job lock. */
bool duplication_could_overtake(const struct communicator *comm);

#endif
