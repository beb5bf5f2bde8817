/* What this rank knows of the ranks it has exchanged offers with. Hold the job lock. */
#ifndef GPUMPI_TOPOLOGY_PEER_H
#define GPUMPI_TOPOLOGY_PEER_H

#include "core/host.h"

struct peer {
    int rank;      /* in MPI_COMM_WORLD */
    int node_rank; /* in job.node, or -1 for another node */
};

int peer_find(int world_rank, struct peer **peer);

/* Sets `*peer` to NULL if `rank` is not a valid destination that is in MPI_COMM_WORLD. */
int peer_of_destination(MPI_Comm comm, int rank, struct peer **peer);

/* Forgets all of them. */
void peer_close_all(void);

#endif
