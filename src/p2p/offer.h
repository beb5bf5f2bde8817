/* An offer, a request to send, travels on the program's communicator and tag in place of a payload,
 * so that the host MPI does all the matching. It tells the receiver the true size and where the
 * bytes are. No payload is shorter than its offer, so the one overwrites the other.
 */
#ifndef GPUMPI_P2P_OFFER_H
#define GPUMPI_P2P_OFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/error.h"
#include "core/job.h"

/* Any basic type divides it, and programs seldom send this many bytes. */
#define OFFER_BYTES 352

/* It begins and ends with the halves of the job's token, so no part of one passes for a whole. */
struct offer {
    uint64_t opening;
    uint64_t handoff; /* the name of the sender's record in shared memory, or 0 */
    uint64_t bytes;
    /* Without a record, chunks of this size come under this tag on the private communicator. */
    uint64_t chunk;
    int32_t sender; /* rank in MPI_COMM_WORLD */
    int32_t tag;
    bool synchronous;
    char padding[OFFER_BYTES - 49];
    uint64_t closing;
};

_Static_assert(sizeof(struct offer) == OFFER_BYTES, "an offer has a fixed size");

/* Whether any rank may send offers. The same on every rank, and constant after MPI_Init. */
extern bool offers_in_use;

static inline MPI_Count status_bytes(const MPI_Status *status)
{
    MPI_Count bytes = 0;
    host.Get_elements_x(status, MPI_BYTE, &bytes);
    return bytes;
}

static inline bool offer_is_possible(const MPI_Status *status)
{
    int bytes = 0;
    return offers_in_use && host.Get_count(status, MPI_BYTE, &bytes) == MPI_SUCCESS &&
           bytes == OFFER_BYTES;
}

static inline bool offer_is_genuine(const struct offer *offer)
{
    return offer->opening == job.token[0] && offer->closing == job.token[1];
}

/* The receiver's error when the payload breaks off. `sender` is a rank of MPI_COMM_WORLD. */
static inline int offer_sender_failed(int sender)
{
    return fail(MPI_ERR_OTHER,
                "buf: rank %d of MPI_COMM_WORLD could not send the whole message; see its error",
                sender);
}

#endif
