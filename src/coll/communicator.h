/* What collectives keep for each of the program's communicators. A record is an attribute, so it
 * ends with the communicator. It needs no lock: MPI lets only one thread at a time start
 * collectives on a communicator.
 */
#ifndef GPUMPI_COLL_COMMUNICATOR_H
#define GPUMPI_COLL_COMMUNICATOR_H

#include <stdbool.h>

#include "coll/hierarchy.h"

struct coll_neighbours {
    int count;
    int *ranks; /* in the order of a neighbourhood collective's blocks */
};

/* How the ranks can work together. All of them hold the same value. */
enum reach {
    REACH_UNKNOWN,
    REACH_NONE,   /* Some are outside MPI_COMM_WORLD, and may not have gpumpi. */
    REACH_TEAM,   /* They share a node and `team`. */
    REACH_NETWORK /* They can only agree through the host MPI. */
};

struct coll_record {
    MPI_Comm handle;
    int rank, size;
    bool inter;
    int peers; /* the size of the group that data goes to and comes from */
    struct coll_neighbours sources, destinations;
    MPI_Count *displs; /* room for the displacements that MPI_Reduce_scatter implies */
    enum reach reach;
    struct hierarchy hierarchy; /* for REACH_NETWORK */
    struct team team;           /* all the ranks, or in a hierarchy those of this node */
};

/* Finds or makes the record. Local. */
int coll_record_get(MPI_Comm handle, struct coll_record **comm);

/* Runs `end`, which is MPI_Comm_free or MPI_Comm_disconnect, and keeps the record for collectives
 * in the program's delete callbacks. */
int coll_record_end(MPI_Comm *handle, int (*end)(MPI_Comm *));

/* Fills `sources` and `destinations`; both are empty if there is no topology. Local. */
int coll_record_learn_neighbours(struct coll_record *comm);

/* Gives `displs` an entry for each rank. Local. */
int communicator_reserve_displs(struct coll_record *comm);

/* Collective, for an intracommunicator of a job that has agreed, and does its work once. */
int communicator_learn_reach(struct coll_record *comm);

#endif
