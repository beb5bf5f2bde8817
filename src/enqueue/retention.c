#include "enqueue/retention.h"

#include <pthread.h>

#include "core/error.h"
#include "datatype/op.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, retention) retentions; /* the newest first */

int retention_begin(struct retention *retention, MPI_Comm comm, MPI_Op op)
{
    TRY(op_hold(op));
    *retention = (struct retention){.listed = true, .comm = comm, .op = op};
    pthread_mutex_lock(&mutex);
    LIST_INSERT_HEAD(&retentions, retention, link);
    pthread_mutex_unlock(&mutex);
    return 0;
}

bool retention_takes_comm(MPI_Comm *comm, int (*free_comm)(MPI_Comm *comm))
{
    pthread_mutex_lock(&mutex);
    struct retention *heir = comm ? LIST_FIRST(&retentions) : NULL;
    while (heir && heir->comm != *comm)
        heir = LIST_NEXT(heir, link);
    if (heir) {
        heir->free_comm = free_comm;
        *comm = MPI_COMM_NULL;
    }
    pthread_mutex_unlock(&mutex);
    return heir != NULL;
}

void retention_end(struct retention *retention)
{
    if (!retention->listed)
        return;
    retention->listed = false;
    pthread_mutex_lock(&mutex);
    LIST_REMOVE(retention, link);
    pthread_mutex_unlock(&mutex);
    op_release(retention->op);
    if (retention->free_comm && !retention_takes_comm(&retention->comm, retention->free_comm))
        retention->free_comm(&retention->comm);
}
