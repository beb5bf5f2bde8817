/* The record in the sender's shared memory through which one transfer on a node changes hands.
 * docs/architecture.md draws the phases.
 *
 * `state` holds the record's serial number, the phase, and how many chunks the receiver has
 * claimed. It changes only by compare-and-swap, so each chunk is either claimed or diverted, never
 * both. The sender may reuse a record that it has diverted, so the receiver trusts the other fields
 * only if `state` is the same after it has read them, and takes a strange serial to mean
 * "diverted".
 */
#ifndef GPUMPI_P2P_HANDOFF_H
#define GPUMPI_P2P_HANDOFF_H

#include <stdatomic.h>

#include "device/ipc.h"

/* Chunks in flight for one transfer, on any route. */
#define WINDOW 4

enum phase {
    PHASE_WAITING,  /* The sender will choose a medium once the offer has matched. */
    PHASE_RING,     /* Chunks appear in the sender's ring. */
    PHASE_DEVICE,   /* Chunks appear in the device memory named by `source`. */
    PHASE_REFUSED,  /* The receiver cannot use `source`. */
    PHASE_INVITING, /* The receiver is writing `target`; the sender leaves the record alone. */
    PHASE_INVITED,  /* The receiver asks the sender to copy into `target`. */
    PHASE_PUSHING,  /* The sender is doing so. */
    PHASE_DIVERTED, /* What is unclaimed comes on the private communicator. */
};

/* The value of `ready` once a push has ended. Only single-chunk transfers are pushed. */
#define READY_PUSHED 2

struct handoff {
    _Alignas(64) _Atomic uint64_t state;
    _Atomic uint32_t ready;    /* chunks that can be read; the sender or its GPU writes it */
    _Atomic uint32_t consumed; /* chunks that have been read; the receiver or its GPU writes it */
    _Atomic uint32_t seen;     /* a hint: the serial, once the receiver has found the record */
    /* Chunks take turns in the slots, except that a single slot holds all of them in a row. */
    uint32_t slot_count;
    uint64_t chunk;
    uint32_t slots[WINDOW]; /* offsets into the ring, or from `source` */
    struct ipc_name source;
    struct ipc_name target;
};

static inline uint64_t state_of(uint32_t serial, enum phase phase, uint32_t claimed)
{
    return (uint64_t)serial << 32 | (uint64_t)phase << 28 | claimed;
}

static inline enum phase state_phase(uint64_t state, uint32_t serial)
{
    return state >> 32 == serial ? (enum phase)(state >> 28 & 0xf) : PHASE_DIVERTED;
}

static inline uint32_t state_claimed(uint64_t state)
{
    return state & 0xfffffff;
}

static inline bool handoff_move(struct handoff *handoff, uint64_t from, enum phase phase,
                                uint32_t claimed)
{
    return atomic_compare_exchange_strong(&handoff->state, &from,
                                          state_of((uint32_t)(from >> 32), phase, claimed));
}

static inline size_t handoff_offset(const struct handoff *handoff, uint32_t index)
{
    uint32_t count = handoff->slot_count;
    return count > 1 ? handoff->slots[index % count] : handoff->slots[0] + index * handoff->chunk;
}

#endif
