/* Receives a payload's chunks from the private communicator and uploads them. Chunks that do not
 * fit, or that follow a failed copy, are taken and dropped, so that the sender finishes. Hold the
 * job lock.
 */
#ifndef GPUMPI_P2P_NETWORK_RECEIVER_H
#define GPUMPI_P2P_NETWORK_RECEIVER_H

#include "datatype/view.h"
#include "p2p/offer.h"
#include "pipeline/chunks.h"

struct network_receiver {
    int error; /* already printed */
    /* Private. */
    const struct view *view;
    int sender, tag;
    struct chunks chunks;
};

/* The origin and the view must outlast the receiver. */
void network_receiver_open(struct network_receiver *network, const struct origin *origin,
                           const struct view *view, const struct offer *offer);

/* Call only once the view may be written. Returns true at the end, with nothing left to close. */
bool network_receiver_advance(struct network_receiver *network);

#endif
