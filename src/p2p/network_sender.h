/* Downloads a payload chunk by chunk, and sends the chunks in order under one tag of the private
 * communicator. Hold the job lock.
 */
#ifndef GPUMPI_P2P_NETWORK_SENDER_H
#define GPUMPI_P2P_NETWORK_SENDER_H

#include "p2p/network.h"
#include "p2p/sender.h"
#include "pipeline/chunks.h"

struct network_sender {
    struct sender sender;
    /* Private. */
    const struct offer *offer;
    struct network_link *link;
    enum {
        CHUNKS_WAITING, /* for the match, and then for a turn on the link */
        CHUNKS_STREAMING,
        CHUNKS_SPILLING
    } flow;
    bool matched;
    unsigned notices;
    size_t delivered;
    double moved_at;
    struct chunks chunks;
};

/* Says in the offer, which must outlast the sender, how the chunks will come. */
int network_sender_open(struct network_sender *network, struct offer *offer);

/* For one that is not done. */
bool network_sender_holds_up_finalize(const struct network_sender *network);

#endif
