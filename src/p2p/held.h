/* Messages that gpumpi has taken off the host MPI's queue ahead of the program.
 *
 * A probe must report an offer's true size, which means receiving it. To keep MPI's order, the same
 * source's earlier messages are first moved here, unreceived. Every receive and probe looks here
 * before it asks the host MPI. Hold the job lock from the look until the host has the receive.
 */
#ifndef GPUMPI_P2P_HELD_H
#define GPUMPI_P2P_HELD_H

#include <sys/queue.h>

#include "p2p/offer.h"
#include "topology/communicator.h"

struct held {
    MPI_Request stand_in; /* the send behind the handle that held_match made */
    TAILQ_ENTRY(held) link;
    struct communicator *communicator;
    MPI_Status status;   /* as the program is to see it */
    MPI_Message message; /* MPI_MESSAGE_NULL once the bytes are in `content` */
    struct offer content;
};

/* The earliest match, or NULL. It stays in the queue. */
struct held *held_find(MPI_Comm comm, int source, int tag);

/* Appends a message that the host MPI has matched. */
int held_add(MPI_Comm comm, MPI_Message message, const MPI_Status *status, struct held **held);

/* Moves messages into the queue up to the one that a probe described in `status`, and returns it.
 */
int held_collect(MPI_Comm comm, const MPI_Status *status, struct held **held);

/* Receives the message if it has an offer's size, and makes the status true. */
int held_examine(struct held *held);

/* Hands the message to the program as a matched one, which takes it out of the queue. */
int held_match(struct held *held, MPI_Message *message);

/* The record behind a handle from held_match, or NULL if it is an ordinary message. If there is
 * one, the handle is used up, and the caller calls held_destroy. */
struct held *held_redeem(MPI_Message *message);

/* Takes a message out of the queue; the caller calls held_destroy. */
void held_remove(struct held *held);

void held_destroy(struct held *held);

#endif
