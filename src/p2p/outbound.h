/* One round of a send that gpumpi drives: a whole image, or an offer and the transfer behind it. */
#ifndef GPUMPI_P2P_OUTBOUND_H
#define GPUMPI_P2P_OUTBOUND_H

#include "p2p/posting.h"

/* The host's function for a send mode. */
#define HOST_SEND(mode, standard, buffered, synchronous, ready)                                    \
    ((mode) == SEND_STANDARD      ? HOST_LARGE(standard)                                           \
     : (mode) == SEND_BUFFERED    ? HOST_LARGE(buffered)                                           \
     : (mode) == SEND_SYNCHRONOUS ? HOST_LARGE(synchronous)                                        \
                                  : HOST_LARGE(ready))

/* Starts the posting's send, from memory of any kind; its request completes later. With `snapshot`
 * the buffer has been read on return. Call without the lock. */
int outbound_start(struct posting *posting, bool snapshot);

/* Starts a send in the host MPI. */
int outbound_post_in_host(enum send_mode mode, const struct p2p_args *args, MPI_Request *request);

#endif
