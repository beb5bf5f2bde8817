/* The private communicator, which carries payloads between nodes in chunks: its tags, the empty
 * messages that go beside the chunks, and its end. Hold the job lock, except where said.
 *
 * A rank greets each peer before its first offer to it. In MPI_Finalize it says that it is closing,
 * and takes leave once its chunks are delivered or left to the host MPI. Until then the peer stays,
 * and drops any that it never asked for. So no rank waits for one that it has had no device data
 * from.
 */
#ifndef GPUMPI_P2P_NETWORK_H
#define GPUMPI_P2P_NETWORK_H

#include <stdbool.h>
#include <stdint.h>

#include "p2p/offer.h"

/* What this rank knows of its traffic with another. */
struct network_link {
    int rank;
    bool greeted, heard;
    bool has_answered; /* It has taken a chunk, so it will stay until this rank takes leave. */
    bool closing;      /* It will start no more sends. */
    size_t backlog;    /* undelivered bytes of the sends to it that have had their turn */
    double moved_at;   /* when it last took a chunk */
    struct network_link *next;
};

/* For a sender, and for a receiver that has had an offer. */
int network_link_to(int rank, struct network_link **link);
int network_link_from(int rank);

/* The link, with `closing` up to date, to a rank whose greeting has been heard; else NULL. */
const struct network_link *network_link_heard(int rank);

/* Reserves a run of tags that no other live send of this rank has. */
int network_take_tags(int32_t *first, int wanted);
void network_give_tags(int32_t first, int count);

static inline int32_t network_tag_in_run(int32_t first, int index)
{
    return first + 2 * index;
}

/* The receiver of a synchronous send's offer says twice how far it has got: when a probe takes the
 * offer, and when a receive takes that. The sender counts what has come under its tag. */
void network_notify(const struct offer *offer);
unsigned network_count_notified(int rank, int32_t tag);

/* For MPI_Finalize, once the host MPI has every offer. Call it without the lock. */
void network_close(void);

/* For MPI_Finalize, once this rank wants no more chunks. The first drops one that has come, if any.
 * The second takes leave, and returns when every peer has. Call them without the lock. */
void network_discard(void);
void network_finish(void);

#endif
