/* A sender moves the payload behind one offer. There are two kinds, for a receiver on this node and
 * on another, and p2p/outbound.c drives both alike. Hold the job lock.
 */
#ifndef GPUMPI_P2P_SENDER_H
#define GPUMPI_P2P_SENDER_H

#include "core/report.h"
#include "datatype/view.h"
#include "p2p/offer.h"
#include "topology/peer.h"

/* What the sender knows of the receiver, which only moves down this list. */
enum receiver_state {
    RECEIVER_ABSENT, /* No code of gpumpi's has seen the offer, though a receive may have it. */
    RECEIVER_PROBED, /* A probe has taken the offer, and no receive has. */
    RECEIVER_POSTED, /* A receive has it, and may be waiting for its program's GPU work. */
    RECEIVER_READY,  /* It takes all that it is given, whatever its program does. */
    RECEIVER_GONE    /* It has all that it wants. */
};

enum sender_state {
    SENDER_READING,  /* It needs the program's buffer. */
    SENDER_SPILLED,  /* It does not, but a receiver that is waiting needs this rank's host calls. */
    SENDER_DETACHED, /* The progress thread can do the rest. */
    SENDER_DONE
};

struct sender;

struct sender_kind {
    /* Call only once the view may be read. `matched` says that the offer may have been received. */
    void (*advance)(struct sender *sender, bool matched);
    enum receiver_state (*receiver)(struct sender *sender);
    /* Sets about copying what is left to host memory, so as to get past SENDER_READING alone. */
    void (*spill)(struct sender *sender);
    /* Tells the receiver that it will not get the rest. Advance it still, until it is done. */
    void (*abort)(struct sender *sender, int error);
    /* The host MPI has cancelled the offer, so nobody wants the payload. Advance it still. */
    void (*withdraw)(struct sender *sender);
    /* Call when it is done, or with `unsent` if the offer has not left. */
    void (*close)(struct sender *sender, bool unsent);
    /* Seconds that an absent receiver is given before a send completes without it. */
    double patience;
};

/* The owner sets the first four fields, which must outlast the sender, and zeroes the rest. */
struct sender {
    const struct origin *origin;
    const struct view *view;
    struct peer *peer;
    enum route route; /* It changes if the first choice cannot be had. */
    const struct sender_kind *kind;
    enum sender_state state;
    int error;          /* the first; already printed */
    double stalled_for; /* seconds that it has been the receiver's turn */
    bool downloads_later;
};

/* How many senders may yet queue a download. While there are any, no download stream is made to
 * wait for work that the program has queued since, which may in turn be waiting for them. */
extern unsigned senders_downloading_later;

static inline void sender_set_downloads_later(struct sender *sender, bool value)
{
    senders_downloading_later += (unsigned)value - (unsigned)sender->downloads_later;
    sender->downloads_later = value;
}

#endif
