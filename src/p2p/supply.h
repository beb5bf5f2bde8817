/* The sender's side of a hand-off: fills the ring or a relay buffer, or lends the program's own
 * memory, for a receiver on the same node. Hold the job lock.
 */
#ifndef GPUMPI_P2P_SUPPLY_H
#define GPUMPI_P2P_SUPPLY_H

#include "core/report.h"
#include "datatype/view.h"
#include "device/heap.h"
#include "p2p/node.h"
#include "p2p/offer.h"

/* A zeroed supply is closed. */
struct supply {
    struct handoff *handoff;
    const struct view *view;
    struct peer *peer;
    uint32_t serial;
    enum route route; /* ring, IPC or relay: in use, or in PHASE_WAITING preferred */
    bool buffered;    /* It all fits the ring, so the send need not wait for the receiver. */
    bool on_trial;    /* It would be buffered but for p2p/trial.h, so it must not wait long. */
    bool starved;     /* There is no medium to be had; divert it. */
    bool pushing;
    bool diverted;
    size_t in_backlog;
    uint32_t chunks;
    uint32_t promised; /* what `ready` will reach with the work queued so far */
    uint32_t claimed;  /* final once diverted */
    struct heap_block relay;
    struct stream *stream; /* the last one used */
    struct ipc_mapping *target;
    double invited_at;
};

/* Takes a record, plans a route and fills in the offer. False if the message is better sent
 * without a hand-off. The view must outlast the supply. `readable` says that no work of the
 * program's is known to be pending. */
bool supply_open(struct supply *supply, const struct view *view, bool readable, struct peer *peer,
                 struct offer *offer);

struct stream *supply_download_stream(const struct supply *supply);

/* Call only once the view may be read, or for a buffered supply once its download stream follows a
 * mark of that moment. */
int supply_advance(struct supply *supply, bool matched);

/* A number that changes whenever either side gets further. */
uint64_t supply_steps(const struct supply *supply);

/* Whether it is this rank's own GPU that has yet to deliver. */
bool supply_is_working(const struct supply *supply);

/* Whether the receiver has found the record and is not known to be inside the host MPI. */
bool supply_is_attended(const struct supply *supply);

/* Whether the receiver can get the rest without this rank's CPU. */
bool supply_stands_alone(const struct supply *supply);

/* Whether this side is over: the view has been read, as far as the hand-off will ever read it, and
 * nothing is left in device memory. */
bool supply_is_over(const struct supply *supply);

/* Takes back what is unclaimed, and returns the offset of its first byte. That is the view's size
 * if the receiver has it all. */
size_t supply_divert(struct supply *supply);

/* Call when it is over. */
void supply_close(struct supply *supply);

/* Closes it after an error, at any point. A closed supply is left as it is. */
void supply_abort(struct supply *supply);

#endif
