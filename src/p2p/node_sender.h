/* The sender's side of a hand-off: lends the program's own memory, or fills a relay or the ring. It
 * makes no host call, so the progress thread can advance it. Hold the job lock.
 */
#ifndef GPUMPI_P2P_NODE_SENDER_H
#define GPUMPI_P2P_NODE_SENDER_H

#include "p2p/copy_batch.h"
#include "p2p/handoff.h"
#include "pipeline/background.h"
#include "pipeline/chunks.h"
#include "staging/export.h"
#include "staging/image.h"

struct node_sender {
    struct sender sender;
    /* Private. */
    struct handoff *handoff; /* NULL once retired */
    struct handoff_hold *hold;
    unsigned turn; /* among the streams */
    size_t in_backlog;
    bool was_refused;
    struct exported source;
    struct chunks chunks;
    struct image spill;
    struct import *target;
    struct copy_batch *push;
    enum receiver_state last_seen;
    double last_seen_at;
    struct background_wait wait;
};

/* Takes a record for the sender's route, and names it in the offer. False if there is none, or if
 * the ring has no room for a payload that is small enough to go whole. */
bool node_sender_open(struct node_sender *node, struct offer *offer);

/* Whether advancing it for the first time would wait for a copy. */
bool node_sender_would_wait(const struct node_sender *node);

/* If not, and where it can, has the GPU wait for the program's work and drops the mark, so that an
 * eager payload reaches the ring with no further call. */
int node_sender_follow(struct node_sender *node, struct mark *user_work);

/* Whether a standard send is to complete without a receive. */
bool node_sender_is_eager(const struct node_sender *node);

/* Whether the receiver can get all of it with no help from this process's CPU. */
bool node_sender_stands_alone(const struct node_sender *node);

#endif
