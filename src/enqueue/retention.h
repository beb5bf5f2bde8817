/* Puts off the freeing of a communicator or an operation that an enqueued MPI_Allreduce has yet to
 * be given. A request would hold them by itself, but that call makes none. Thread-safe.
 */
#ifndef GPUMPI_ENQUEUE_RETENTION_H
#define GPUMPI_ENQUEUE_RETENTION_H

#include <sys/queue.h>

#include "core/host.h"

/* Zero it first. */
struct retention {
    LIST_ENTRY(retention) link;
    bool listed;
    MPI_Comm comm;
    MPI_Op op;
    /* Set in one of those that retain a communicator which the program has freed. */
    int (*free_comm)(MPI_Comm *comm);
};

int retention_begin(struct retention *retention, MPI_Comm comm, MPI_Op op);

/* Frees what only this was retaining. Call without the job lock. It may be called twice. */
void retention_end(struct retention *retention);

/* Takes over a communicator that is retained, nulls it and returns true. */
bool retention_takes_comm(MPI_Comm *comm, int (*free_comm)(MPI_Comm *comm));

#endif
