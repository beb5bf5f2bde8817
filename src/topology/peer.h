/* What this rank knows of the ranks it has exchanged offers with. Hold the job lock. */
#ifndef GPUMPI_TOPOLOGY_PEER_H
#define GPUMPI_TOPOLOGY_PEER_H

#include "core/host.h"
#include "device/pin.h"

enum {
    HANDOFF_BLOCKS = 16,
    RING_SLABS = 16,
    REMEMBERED_ALLOCATIONS = 64
};

struct peer {
    int rank;      /* in MPI_COMM_WORLD */
    int node_rank; /* in job.node, or -1 for another node */
    /* This process's registrations of the peer's part of the node's shared memory. */
    struct pin handoff_pins[HANDOFF_BLOCKS];
    struct pin ring_pins[RING_SLABS];
    /* Ids of this rank's allocations that the peer has mapped before, indexed by their low bits. */
    unsigned long long has_mapped[REMEMBERED_ALLOCATIONS];
};

int peer_find(int world_rank, struct peer **peer);

/* Sets `*peer` to NULL if `rank` is not a valid destination that is in MPI_COMM_WORLD. */
int peer_of_destination(MPI_Comm comm, int rank, struct peer **peer);

/* Unpins and forgets all of them. */
void peer_close_all(void);

#endif
