/* An offer travels on the program's communicator and tag in place of a payload, so that the host
 * MPI does all the matching. It tells the receiver the true size and where the bytes are.
 */
#ifndef GPUMPI_P2P_OFFER_H
#define GPUMPI_P2P_OFFER_H

#include <stdbool.h>
#include <stdint.h>

#include "core/job.h"

/* Any basic type divides it, and programs seldom send this many bytes. */
#define OFFER_BYTES 352

struct offer {
    uint64_t token[2];
    uint64_t bytes;
    uint64_t chunk;        /* size of the chunks on the private communicator */
    int32_t sender;        /* rank in MPI_COMM_WORLD */
    int32_t tag;           /* of those chunks */
    int32_t handoff;       /* the sender's record in shared memory, or -1 */
    uint32_t serial;       /* of that record */
    bool lends_own_memory; /* for the report: device memory in the record is not a relay */
    char padding[OFFER_BYTES - 49];
};

_Static_assert(sizeof(struct offer) == OFFER_BYTES, "an offer has a fixed size");

/* Whether any rank may send offers. The same on every rank, and constant after start-up. */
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
    return offer->token[0] == job.token[0] && offer->token[1] == job.token[1];
}

#endif
