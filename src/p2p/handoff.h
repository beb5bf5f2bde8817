/* The record in the sender's shared memory through which one payload on a node changes hands, and
 * the ring slots that go with it. docs/point-to-point.md draws the phases, and
 * tests/model/handoff.pml checks them. Hold the job lock.
 *
 * Each field has one writer, except `phase`, which changes by compare-and-swap wherever both sides
 * have a move. The record is not reused until the receiver has left it.
 */
#ifndef GPUMPI_P2P_HANDOFF_H
#define GPUMPI_P2P_HANDOFF_H

#include <stdatomic.h>

#include "device/ipc.h"
#include "p2p/sender.h"
#include "topology/node.h"

/* Chunks in flight for one payload, on any route. */
#define P2P_WINDOW 4

enum handoff_phase {
    HANDOFF_WAITING, /* The sender has yet to say where the bytes will be. */
    HANDOFF_RING,    /* Chunks appear in `slots`. */
    HANDOFF_DEVICE,  /* Chunks appear in `source`, which the sender may still take back. */
    HANDOFF_PULLING, /* The receiver is copying from `source`. */
    HANDOFF_REFUSED, /* The receiver cannot use `source`. */
    HANDOFF_INVITED, /* The receiver asks the sender to copy into `target`. */
    HANDOFF_PUSHING, /* The sender is doing so. */
    HANDOFF_PUSHED,
};

struct handoff {
    _Atomic enum handoff_phase phase;
    /* The sender's. */
    _Atomic uint32_t ready;  /* chunks that can be read; its GPU may write this */
    _Atomic uint32_t queued; /* what `ready` will reach without the sender's CPU */
    atomic_bool failed;
    bool through_relay;
    /* Chunks take turns in the slots, except that a single slot holds all of them in a row. */
    uint32_t slot_count;
    uint64_t chunk;
    uint64_t slots[P2P_WINDOW]; /* names in shared memory, or offsets from `source` */
    /* The receiver's. */
    _Alignas(64) _Atomic enum receiver_state receiver;
    _Atomic uint32_t consumed; /* chunks that have been read */
    bool to_host;              /* Set before RECEIVER_READY: no device copy would serve. */
    struct ipc_name target;
    struct ipc_name source; /* the sender's */
};

static inline bool handoff_move(struct handoff *handoff, enum handoff_phase from,
                                enum handoff_phase to)
{
    return atomic_compare_exchange_strong(&handoff->phase, &from, to);
}

/* Use this for any move that may be from RECEIVER_ABSENT. `notice` is the receiver's. */
static inline void handoff_set_receiver(struct handoff *handoff, enum receiver_state state,
                                        struct notice *notice)
{
    if (atomic_exchange(&handoff->receiver, state) == RECEIVER_ABSENT)
        notice->unseen_offers--;
}

static inline uint64_t handoff_slot(const struct handoff *handoff, size_t index)
{
    uint32_t count = handoff->slot_count;
    return count > 1 ? handoff->slots[index % count] : handoff->slots[0] + index * handoff->chunk;
}

/* The sender's hold on a record and its slots. */
struct handoff_hold;

/* A blank record, or NULL if shared memory has none. */
struct handoff *handoff_take(struct handoff_hold **hold);

/* Gives the record one slot for a whole eager payload, if there is room. */
bool handoff_take_eager_slot(struct handoff_hold *hold, size_t bytes);

/* Gives it slots for chunks of at most `chunk` bytes, and sets their size. Call only once the
 * receiver is ready. False means that others are in use which will come free without any program's
 * help. */
bool handoff_take_slots(struct handoff_hold *hold, size_t chunk);

/* Takes back the record and its slots, as soon as the receiver has left. The sender and its GPU
 * must have finished with them. */
void handoff_retire(struct handoff_hold *hold);

#endif
