/* One round of a send that gpumpi drives: a whole image, or an offer and the payload behind it.
 * docs/point-to-point.md draws its states. Call these without the lock.
 */
#ifndef GPUMPI_P2P_OUTBOUND_H
#define GPUMPI_P2P_OUTBOUND_H

#include "p2p/p2p_request.h"
#include "p2p/send_queue.h"

/* The host's function for a send mode. */
#define HOST_SEND(mode, standard, buffered, synchronous, ready)                                    \
    ((mode) == SEND_STANDARD      ? HOST_LARGE(standard)                                           \
     : (mode) == SEND_BUFFERED    ? HOST_LARGE(buffered)                                           \
     : (mode) == SEND_SYNCHRONOUS ? HOST_LARGE(synchronous)                                        \
                                  : HOST_LARGE(ready))

/* Start and prepare a send in the host MPI. */
int outbound_post_in_host(enum send_mode mode, const struct p2p_args *args, MPI_Request *request);
int outbound_init_in_host(enum send_mode mode, const struct p2p_args *args, MPI_Request *request);

/* Starts the request's send, from memory of any kind; its request completes later. */
int outbound_start(struct p2p_request *p2p);

/* Whether a send from host memory must be driven all the same: it is behind one that is queued, or
 * it is large and its receiver takes such messages into device memory. */
enum {
    OUTBOUND_LARGE_COUNT = 32 << 10
};
bool outbound_examine_host_send(const struct p2p_args *args, struct datatype *type);

/* `type` is the record of the datatype, or NULL if the caller has none. */
static inline bool outbound_takes_host_send(const struct p2p_args *args, struct datatype *type)
{
    return (atomic_load_explicit(&send_queue_length, memory_order_relaxed) ||
            args->count >= OUTBOUND_LARGE_COUNT) &&
           outbound_examine_host_send(args, type);
}

/* For MPI_Finalize, once no send is queued: returns when every payload is delivered, is no longer
 * wanted, or has been left to the host MPI. */
void outbound_finish(void);

#endif
