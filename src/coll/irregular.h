/* The chunks of an exchange (coll/exchange.h) whose blocks differ in length.
 *
 * Where all ranks know every length, they have the same number of chunks. Each block is cut into
 * that many equal slices, but none narrower than the exchange's `narrowest`, so a short block ends
 * early. Elsewhere there is one chunk, of the blocks' heads (coll/tails.h). A bounce buffer holds a
 * chunk's slices end to end.
 */
#ifndef GPUMPI_COLL_IRREGULAR_H
#define GPUMPI_COLL_IRREGULAR_H

#include "coll/exchange.h"

/* The bounce buffer that a side needs. Call once `rounds` and `narrowest` are set. */
size_t irregular_chunk_bytes(const struct exchange *x, const struct exchange_side *side);

/* What a chunk's `notes` must hold. */
size_t irregular_note_bytes(const struct exchange *x);

/* If the blocks are contiguous host memory that the host's call can describe, the lowest of them;
 * else NULL. */
char *irregular_host_base(const struct exchange *x, const struct exchange_side *side);

/* Queues the copies between a chunk's slices and `packed`, many of them in one launch. */
int irregular_copy(const struct exchange *x, const struct exchange_side *side,
                   const struct chunk *chunk, struct spot packed, struct stream *stream);

/* Makes the host's call for a chunk, and returns its result. */
int irregular_call_host(struct exchange *x, struct chunk *chunk);

#endif
