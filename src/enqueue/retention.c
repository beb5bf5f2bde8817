#include "enqueue/retention.h"

#include <pthread.h>

#include "datatype/op.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, retention) retentions; /* the newest first */

void retention_begin(struct retention *retention, MPI_Comm comm, MPI_Op op)
{
    *retention = (struct retention){.listed = true, .comm = comm, .op = op};
    pthread_mutex_lock(&mutex);
    LIST_INSERT_HEAD(&retentions, retention, link);
    pthread_mutex_unlock(&mutex);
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

bool retention_takes_op(MPI_Op *op)
{
    pthread_mutex_lock(&mutex);
    struct retention *heir = op ? LIST_FIRST(&retentions) : NULL;
    while (heir && heir->op != *op)
        heir = LIST_NEXT(heir, link);
    if (heir) {
        heir->frees_op = true;
        *op = MPI_OP_NULL;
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
    if (retention->frees_op && !retention_takes_op(&retention->op))
        op_free(&retention->op);
    if (retention->free_comm && !retention_takes_comm(&retention->comm, retention->free_comm))
        retention->free_comm(&retention->comm);
}
