/* Chooses how a send's payload travels, from a table of routes with their conditions and costs. */
#ifndef GPUMPI_P2P_ROUTE_H
#define GPUMPI_P2P_ROUTE_H

#include "core/report.h"
#include "datatype/view.h"
#include "topology/peer.h"

/* Up to this, a send with no room on the node goes as one ordinary message. It is above the eager
 * limit of host MPIs, so a send that they would complete unmatched completes here too. */
#define LARGEST_WHOLE ((size_t)256 << 10)

/* Up to this, a send on a node is eager: it completes without a matching receive. */
#define LARGEST_EAGER ((size_t)1 << 20)

/* Up to this, a message on its own is always left in the ring, where it needs no receiver. */
#define LARGEST_THROUGH_HOST ((size_t)64 << 10)

struct route_request {
    const struct view *view;
    const struct peer *peer;
    bool nonblocking;
    bool has_handoff; /* A record in shared memory can be had for the peer. */
};

/* The cheapest route that applies. Hold the job lock. */
enum route route_choose(const struct route_request *request);

/* What the costs depend on: the bytes that wait to enter the ring, and whether this rank both
 * sends and receives. Hold the job lock. */
extern size_t route_ring_backlog;
void route_note_receive(void);

/* The size of the chunks of a message that goes through host memory. */
size_t route_chunk(size_t bytes);

#endif
