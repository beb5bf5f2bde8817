/* What this rank knows of the ranks it has exchanged offers with. Hold the job lock. */
#ifndef GPUMPI_TOPOLOGY_PEER_H
#define GPUMPI_TOPOLOGY_PEER_H

#include "core/host.h"

struct peer {
    int rank;      /* in MPI_COMM_WORLD */
    int node_rank; /* in job.node, or -1 for another node */
};

/* The number in `to` of a destination in `from`, or -1 if either lacks it. Open MPI takes a time in
 * proportion to the size of `to`. It needs no lock. */
int peer_translate(MPI_Comm from, int rank, MPI_Comm to);

int peer_find(int world_rank, struct peer **peer);

/* Sets `*peer` to NULL if `rank` is not a valid destination that is in MPI_COMM_WORLD. */
int peer_of_destination(MPI_Comm comm, int rank, struct peer **peer);

/* Forgets all of them. */
void peer_close_all(void);

#endif
