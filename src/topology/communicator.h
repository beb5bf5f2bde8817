/* The program's communicators, as point to point needs them. A request may outlive MPI_Comm_free
 * and still need the handle, to restart or to raise an error, so the host's free waits for the last
 * reference. Hold the job lock, except where said.
 */
#ifndef GPUMPI_TOPOLOGY_COMMUNICATOR_H
#define GPUMPI_TOPOLOGY_COMMUNICATOR_H

#include "core/map.h"
#include "topology/peer.h"

struct communicator {
    MPI_Comm handle;
    unsigned references;
    bool freed;
    struct map peers;
};

/* Takes a reference. */
int communicator_hold(MPI_Comm handle, struct communicator **communicator);

/* NULL is allowed. It may free the communicator, which runs the program's attribute callbacks. */
void communicator_release(struct communicator *communicator);

/* Drops the record, taking the lock. Returns true if it is still in use and, because of `defer`,
 * will free the communicator itself. */
bool communicator_forget(const MPI_Comm *comm, bool defer);

/* peer_of_destination, cached. */
int communicator_peer(struct communicator *communicator, int rank, struct peer **peer);

#endif
