/* MPIX_Stream handles, and the communicators made for them. Thread-safe. */
#ifndef GPUMPI_ENQUEUE_STREAM_H
#define GPUMPI_ENQUEUE_STREAM_H

#include "enqueue/proxy.h"

/* Each finds the proxy of a CUDA stream, which lasts while the program keeps the argument. The
 * second locates it too. */
int proxy_of_stream(MPIX_Stream handle, struct proxy **proxy);
int proxy_of_comm(MPI_Comm comm, struct proxy **proxy, struct bounce_place *place);

/* proxy_of_comm, and then task_for_message. */
static inline int proxy_and_task_of_message(const struct origin *origin, bool sends,
                                            const struct p2p_args *args, struct proxy **proxy,
                                            struct task **task)
{
    struct bounce_place place;
    TRY(proxy_of_comm(args->comm, proxy, &place));
    return task_for_message(origin, &place, sends, args, task);
}

#endif
