/* A communicator's ranks by node and by rail (topology/node_map.h), with a private communicator for
 * each. It is made on first use, and ends with the communicator's record.
 */
#ifndef GPUMPI_TOPOLOGY_HIERARCHY_H
#define GPUMPI_TOPOLOGY_HIERARCHY_H

#include <stdint.h>

#include "topology/communicator.h"
#include "topology/node_map.h"

struct hierarchy {
    struct attachment attachment;
    struct node_map map;
    /* All return errors. `node` has a record, so that collectives can run on it. */
    MPI_Comm node;
    MPI_Comm rail;      /* its carriers, by node; MPI_COMM_NULL for a passenger */
    MPI_Comm wide_rail; /* with its passengers, in the map's order; `rail` if there are none */
    MPI_Comm tiers[MOST_TIERS]; /* the rail's column and row; `rail` if it has one tier */
    /* The most that used any one GPU when this was made. Nodes do if they are containers, say. */
    int ranks_on_gpu, nodes_on_gpu;
};

/* NULL if it has not been made. */
static inline struct hierarchy *hierarchy_find(const struct communicator *comm)
{
    return (struct hierarchy *)comm->attachments[ATTACHMENT_HIERARCHY];
}

/* Collective; drain first. `gpu` is this rank's node_gpu_digest. There may be none afterwards, on
 * all ranks alike: if one lacks the memory or has too many already. */
int hierarchy_make(struct communicator *comm, uint64_t gpu);

#endif
