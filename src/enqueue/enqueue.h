/* MPI calls ordered on a CUDA stream. After the origin, each function takes the arguments of the
 * MPIX function that it is named after, and each raises its own errors.
 *
 * An enqueue call makes or finds a *task* (task.h) for each MPI operation, and appends a *step*
 * (sequence.h) that starts tasks or waits for them. The CUDA stream announces each step as it gets
 * there, and the stream's *proxy* thread (proxy.h) then carries it out.
 */
#ifndef GPUMPI_ENQUEUE_ENQUEUE_H
#define GPUMPI_ENQUEUE_ENQUEUE_H

#include "enqueue/failure.h"
#include "enqueue/retention.h"
#include "p2p/p2p.h"

/* Waits for what has been enqueued, and ends every proxy. Call ahead of the host's MPI_Finalize, in
 * which MPICH no longer locks. */
void enqueue_stop(void);

/* These two work whether or not gpumpi is active. */
int enqueue_info_set_hex(MPI_Info info, const char *key, const void *value, int size);
int enqueue_stream_create(MPI_Info info, MPIX_Stream *handle);

int enqueue_stream_free(const struct origin *origin, MPIX_Stream *handle);
int enqueue_comm_create(const struct origin *origin, MPI_Comm comm, MPIX_Stream handle,
                        MPI_Comm *created);
int enqueue_comm_get_stream(const struct origin *origin, MPI_Comm comm, int index,
                            MPIX_Stream *handle);

/* What the host MPI's own functions are to be given for a stream: null for one of gpumpi's. */
MPIX_Stream enqueue_host_stream(MPIX_Stream handle);

int enqueue_send(const struct origin *origin, const struct p2p_args *args);
int enqueue_recv(const struct origin *origin, const struct p2p_args *args, MPI_Status *status);
int enqueue_isend(const struct origin *origin, const struct p2p_args *args, MPI_Request *request);
int enqueue_irecv(const struct origin *origin, const struct p2p_args *args, MPI_Request *request);

struct allreduce_args {
    const void *send;
    void *receive;
    MPI_Count count;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Comm comm;
};

/* `reduce` is gpumpi's blocking MPI_Allreduce, which is what the other ranks may be calling. */
int enqueue_allreduce(const struct origin *origin, const struct allreduce_args *args,
                      int (*reduce)(const struct allreduce_args *args));

int enqueue_startall(const struct origin *origin, int count, MPI_Request *requests,
                     MPIX_Stream handle);
int enqueue_waitall(const struct origin *origin, int count, MPI_Request *requests,
                    MPI_Status *statuses);

/* How many persistent requests of the program's have been started on a stream. */
extern atomic_size_t enqueue_adopted_requests;

int enqueue_refuse_started(const struct origin *origin, int count, const MPI_Request *requests);

/* For MPI's ordinary calls on requests: raises an error if one is now a stream's to complete. */
static inline int enqueue_check_requests(const struct origin *origin, int count,
                                         const MPI_Request *requests)
{
    return atomic_load_explicit(&enqueue_adopted_requests, memory_order_relaxed)
               ? enqueue_refuse_started(origin, count, requests)
               : 0;
}

/* MPI_Request_free. A request that a stream or a graph still uses is freed after that use. */
int enqueue_request_free(MPI_Request *request);

#endif
