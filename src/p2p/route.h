/* The sizes at which a send changes route. outbound.c chooses between a whole image and an offer,
 * and supply.c the medium behind an offer. docs/performance.md gives the costs behind the sizes.
 */
#ifndef GPUMPI_P2P_ROUTE_H
#define GPUMPI_P2P_ROUTE_H

#include "core/settings.h"
#include "core/sizes.h"

/* Below this a payload is hardly larger than its offer. */
#define SMALLEST_OFFERED ((size_t)512)

/* Up to this, a send with no room on the node goes as one ordinary message. It is above the eager
 * limit of host MPIs, so a send that they would complete unmatched completes here too. */
#define LARGEST_WHOLE ((size_t)256 << 10)

/* Up to this, a send takes one ring slot for all of its bytes and does not wait for a match. On a
 * shared GPU that beats a device copy, which may first wait 145 us for a process switch. */
#define LARGEST_BUFFERED ((size_t)1 << 20)

/* Above this, a device copy wins where there is no switch, or many messages to share one. */
#define LARGEST_THROUGH_HOST ((size_t)64 << 10)

/* Bytes queued for the ring that take about as long to move as a switch does. */
#define LONG_BACKLOG ((size_t)2 << 20)

/* Above this, a device copy outlasts the calls that set up the next one. */
#define LONG_COPY ((size_t)8 << 20)

#define RELAY_CHUNK ((size_t)64 << 20)

/* A chunk costs about 4 us beyond its bytes, and the first and last overlap with nothing. So a
 * message is cut into about 8, but none smaller than is worth that cost. */
static inline size_t route_chunk(size_t bytes)
{
    size_t chunk = (size_t)512 << 10;
    while (chunk < bytes / 8 && chunk < settings.chunk_size)
        chunk *= 2;
    return chunk < settings.chunk_size ? chunk : settings.chunk_size;
}

#endif
