/* The receiver's side of a hand-off. Hold the job lock. */
#ifndef GPUMPI_P2P_CLAIM_H
#define GPUMPI_P2P_CLAIM_H

#include "core/report.h"
#include "datatype/view.h"
#include "p2p/node.h"
#include "p2p/offer.h"

/* A zeroed claim is closed. */
struct claim {
    struct handoff *handoff;
    struct peer *sender;
    uint32_t serial;
    uint32_t claimed;
    size_t bytes;     /* of the whole message */
    enum route route; /* what the sender calls its device memory: IPC or relay */
    bool invited;
    double offered_at;       /* when the sender's device memory was first seen ready */
    double since;            /* the invitation or the last refusal */
    struct context *context; /* in which `source` is mapped */
    struct context *borrowed;
    unsigned attempts;
    char *source;
    struct ipc_mapping *mapping;
};

enum claim_result {
    CLAIM_NOTHING_YET,
    CLAIM_CHUNK,     /* The next chunk is this rank's to copy, at once. */
    CLAIM_DELIVERED, /* The sender has copied the whole message into the view. */
    CLAIM_DIVERTED,  /* The rest comes on the private communicator. */
    CLAIM_STRANDED,  /* The sender is blocked, and its memory can no longer be mapped. */
};

int claim_open(struct claim *claim, const struct offer *offer);

/* Call only once the view may be written. For CLAIM_CHUNK, sets `*from` and `*bytes`. */
enum claim_result claim_next(struct claim *claim, const struct view *view, struct spot *from,
                             size_t *bytes);

/* Tells the sender that the chunk just claimed will have been read when the work on `stream` ends.
 * The GPU does so by itself, so the sender never waits for this rank's CPU. */
int claim_release_after(struct claim *claim, struct stream *stream);

/* Tells the sender that the chunk just claimed has been read. */
static inline void claim_release(struct claim *claim)
{
    claim->handoff->consumed = claim->claimed;
}

/* The same for all that is claimed, unless the sender has heard already and reused the record. */
void claim_release_if_current(struct claim *claim);

/* Whether the sender has been told of the first `count` chunks. */
bool claim_is_released(const struct claim *claim, uint32_t count);

/* Call once the GPU has finished with every chunk. */
void claim_close(struct claim *claim);

#endif
