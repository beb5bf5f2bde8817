/* What it takes for a truncated receive to end as it would without gpumpi. It matters only to a
 * program that can survive an error, so the others pay for none of it.
 */
#ifndef GPUMPI_P2P_TRUNCATION_H
#define GPUMPI_P2P_TRUNCATION_H

#include <stdatomic.h>

#include "datatype/datatype.h"
#include "p2p/offer.h"
#include "p2p/p2p.h"

/* Whether any communicator may have a handler that is not fatal. See p2p_expect_handlers. */
extern atomic_bool truncation_handlers_in_use;

static inline bool truncation_is_survivable(void)
{
    return atomic_load_explicit(&truncation_handlers_in_use, memory_order_relaxed);
}

/* Whether the host MPI would copy all of a long message into a short image, and so over others. */
bool truncation_can_overrun(MPI_Comm comm);

/* A committed type for `bytes` in a row. If it is `guarded`, one more follows after a gap, which
 * makes the host check. The caller frees it. */
#define TRUNCATION_GUARD_BYTES 2
int truncation_bytes_type(size_t bytes, bool guarded, MPI_Datatype *type);

/* The origin for the errors that a nonblocking receive ends with: the host's own choice. */
struct origin truncation_origin_of_request(const struct origin *origin);

/* Whether a blocking receive on `comm` would reach another handler if it were made of a request. */
bool truncation_needs_blocking_call(MPI_Comm comm);

/* A host buffer that is smaller than an offer gets the start of one if a device message is sent to
 * it. These save the buffer beforehand, and after an error put it back and let the sender go. */
struct small_buffer {
    char saved[OFFER_BYTES];
};

void truncation_save(struct small_buffer *small, void *buffer, MPI_Count count,
                     struct datatype *type);
void truncation_restore(const struct small_buffer *small, void *buffer, MPI_Count count,
                        struct datatype *type);

#endif
