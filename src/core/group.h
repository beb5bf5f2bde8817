/* How a communicator's ranks relate to the job. Every rank finds the same, without communicating.
 */
#ifndef GPUMPI_CORE_GROUP_H
#define GPUMPI_CORE_GROUP_H

#include "core/host.h"

/* Whether every rank of the intracommunicator `inner` is in `outer`. */
int group_is_within(MPI_Comm inner, MPI_Comm outer, bool *within);

#endif
