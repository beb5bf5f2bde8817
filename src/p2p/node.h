/* The node's shared memory: each rank's hand-off records
 * and ring. The file is opened at start-up but sparse; a rank backs and pins its part when it first
 * sends device data. Hold the job lock.
 */
#ifndef GPUMPI_P2P_NODE_H
#define GPUMPI_P2P_NODE_H

#include "device/stream.h"
#include "p2p/handoff.h"
#include "topology/node.h"
#include "topology/peer.h"

/* The largest slot. */
#define RING_SLAB_BYTES ((size_t)4 << 20)

/* Collective over job.node. Without shared memory, the node's ranks are treated as remote. */
void node_open(void);
void node_close(void);

/* One of this rank's records, in PHASE_WAITING with a new serial, or NULL. */
struct handoff *node_take_handoff(int32_t *index, uint32_t *serial);

/* Gives the record up to `count` ring slots of `bytes` each, at least two unless `count` is one. */
bool node_take_slots(struct handoff *handoff, unsigned count, size_t bytes);

/* Whether ring slots came free or were filled recently enough that waiting for some makes sense. */
bool node_ring_is_moving(void);
void node_note_ring_moved(void);

/* Takes the record and its slots back once its two counters have reached these values. */
void node_retire(struct handoff *handoff, uint32_t ready, uint32_t consumed);

/* `owner` is the sender, which may be this rank. A NULL `context` reads the memory unpinned. */
struct handoff *node_handoff(const struct peer *owner, int32_t index);
bool node_pin_handoff(struct peer *owner, const struct handoff *handoff, struct context *context);
struct spot node_ring_spot(struct peer *owner, size_t offset, struct context *context);

/* This rank as a peer. Not NULL once node_take_handoff has succeeded. */
struct peer *node_self(void);

#endif
