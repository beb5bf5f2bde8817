/* The ranks of a communicator that spans nodes, node by node. */
#ifndef GPUMPI_COLL_HIERARCHY_H
#define GPUMPI_COLL_HIERARCHY_H

#include "coll/team.h"

struct hierarchy_node {
    int size;
    int *ranks; /* ascending, as in the node's team */
};

/* Set `leaders` to MPI_COMM_NULL and zero the rest. */
struct hierarchy {
    bool known;
    bool usable;      /* the same on every rank: some node has several ranks, and all have teams */
    MPI_Comm leaders; /* the first rank of each node; MPI_COMM_NULL on the others */
    int node_count;
    struct hierarchy_node *nodes; /* in the order of `leaders` */
    int *node_of;       /* for each rank; the nodes' `ranks` are in the same allocation */
    /* Room for a leader's manifest, kept from call to call. */
    char **cargo_addresses;
    int *cargo_counts;
};

/* Collective over `comm`, an intracommunicator of a job that has agreed, and does its work once. If
 * the hierarchy is usable, `team` is left open with the ranks of this node. */
int hierarchy_learn(struct hierarchy *hierarchy, MPI_Comm comm, struct team *team);
void hierarchy_close(struct hierarchy *hierarchy);

#endif
