/* The receiver's side of a hand-off. It makes no host call, so the progress thread can advance it.
 * Hold the job lock.
 */
#ifndef GPUMPI_P2P_NODE_RECEIVER_H
#define GPUMPI_P2P_NODE_RECEIVER_H

#include "p2p/copy_batch.h"
#include "p2p/handoff.h"
#include "pipeline/background.h"
#include "pipeline/chunks.h"
#include "staging/import.h"

struct node_receiver {
    enum route route;
    int error; /* already printed */
    /* Private. */
    const struct origin *origin;
    const struct view *view;
    size_t bytes; /* of the payload, which may be more than the view holds */
    struct peer *sender;
    struct handoff *handoff;
    unsigned turn; /* among the streams */
    double invited_until;
    char *source;
    struct import *import;
    struct copy_batch *pull;
    struct chunks chunks;
    struct background_wait wait;
};

/* The origin and the view must outlast the receiver. */
void node_receiver_open(struct node_receiver *node, const struct origin *origin,
                        const struct view *view, const struct offer *offer);

/* Call only once the view may be written. Returns true at the end, with nothing left to close. */
bool node_receiver_advance(struct node_receiver *node);

/* Tells the sender of the record with this name how far a receiver has got that will not open it.
 */
void node_receiver_announce(uint64_t handoff, enum receiver_state state);

#endif
