/* The unexpected queue: messages that gpumpi has taken off the host MPI's own ahead of the program.
 *
 * A probe must report an offer's true size, which means receiving it. To keep MPI's order, the same
 * source's earlier messages are first moved here, unreceived. Every receive and probe looks here
 * before it asks the host MPI. Hold the job lock from the look until the host has the receive.
 */
#ifndef GPUMPI_P2P_UNEXPECTED_H
#define GPUMPI_P2P_UNEXPECTED_H

#include <sys/queue.h>

#include "p2p/offer.h"
#include "topology/communicator.h"

struct unexpected {
    TAILQ_ENTRY(unexpected) link;
    struct communicator *communicator;
    MPI_Status status;    /* as the program is to see it */
    MPI_Message message;  /* MPI_MESSAGE_NULL once the bytes are in `content` */
    MPI_Request stand_in; /* the send behind a handle that unexpected_match made */
    struct offer content;
};

static inline bool status_matches(const MPI_Status *status, int source, int tag)
{
    return (source == MPI_ANY_SOURCE || source == status->MPI_SOURCE) &&
           (tag == MPI_ANY_TAG || tag == status->MPI_TAG);
}

/* On all communicators together. */
extern size_t unexpected_count;

/* The earliest match, or NULL. It stays in the queue. */
struct unexpected *unexpected_search(MPI_Comm comm, int source, int tag);

static inline struct unexpected *unexpected_find(MPI_Comm comm, int source, int tag)
{
    return unexpected_count ? unexpected_search(comm, source, tag) : NULL;
}

/* Appends a message that the host MPI has matched. */
int unexpected_add(MPI_Comm comm, MPI_Message message, const MPI_Status *status,
                   struct unexpected **record);

/* Moves messages into the queue up to the one that a probe described in `status`, and returns it.
 */
int unexpected_collect(MPI_Comm comm, const MPI_Status *status, struct unexpected **record);

/* Receives the message if it has an offer's size, and makes the status true. */
int unexpected_examine(struct unexpected *record);

/* Hands the message to the program as a matched one, which takes it out of the queue. */
int unexpected_match(struct unexpected *record, MPI_Message *message);

/* The record behind a handle from unexpected_match, or NULL. A handle that only stood in for a
 * received message is used up. The caller calls unexpected_destroy. */
struct unexpected *unexpected_redeem(MPI_Message *message);

/* Takes a message out of the queue; the caller calls unexpected_destroy. */
void unexpected_remove(struct unexpected *record);

void unexpected_destroy(struct unexpected *record);

#endif
