/* A listing is a record in shared memory that tells the node's other ranks where this rank's blocks
 * are, in enough detail for their kernels to read and write them. A side that they cannot map is
 * replaced by a relay, which holds its blocks end to end.
 */
#ifndef GPUMPI_COLL_LISTING_H
#define GPUMPI_COLL_LISTING_H

#include "coll/side_data.h"
#include "datatype/moves.h"
#include "datatype/reduce.h"
#include "staging/export.h"
#include "staging/shared.h"

enum {
    LISTING_MOST_NAMES = 16
};

/* The bytes that go to or come from one peer. Edges are in the order of the ranks, or of the
 * neighbours. A neighbour's edges pair up by their keys. */
struct edge {
    int peer, key;
    int placement; /* an index */
    size_t offset, bytes;
};

/* In the owner's addresses. The other two are indices of names; `table` is -1 if there is none. */
struct listed_placement {
    struct placement placement;
    int data, table;
};

struct listing {
    int signature[4]; /* what must be the same in every rank's call */
    int edge_counts[HALVES];
    bool has_layouts; /* Some placement is not contiguous. */
    int name_count;
    struct {
        uintptr_t at; /* the owner's address for what is named */
        struct ipc_name name;
    } names[LISTING_MOST_NAMES];
    struct edge edges[]; /* those of each half in turn, and then the placements */
};

static inline struct edge *listing_edges(const struct listing *listing, enum half half)
{
    return (struct edge *)listing->edges + (half == RECEIVING ? listing->edge_counts[SENDING] : 0);
}

static inline struct listed_placement *listing_placements(const struct listing *listing)
{
    return (struct listed_placement *)(listing_edges(listing, RECEIVING) +
                                       listing->edge_counts[RECEIVING]);
}

/* This rank's device buffers in one call, and their listing. A zeroed record is closed. */
struct listed_buffers {
    struct side_data sides[HALVES];
    struct exported relays[HALVES];
    struct reduction reduction; /* REDUCTION_COPY unless the collective reduces */
    struct context *context;
    bool mappable; /* Otherwise the listing has only sizes. */
    struct shared_block block;
};

/* For a valid descriptor with no bytes in host memory. False if peers cannot do this rank's part,
 * whatever they can map: for want of a kernel for the operation, say. Close the record either way;
 * it may then be opened again. `keep` says that the buffers will be used many times. */
bool listing_open(struct listed_buffers *buffers, const struct collective *c, struct call *call,
                  bool keep);

/* The relays that the call would need however often it were repeated. Only these count against
 * keeping it on the GPU, so that its route and its rounding do not change when its buffers come to
 * be mapped. */
int listing_count_lasting_relays(const struct listed_buffers *buffers);

/* Call once no process reads the listing, and no GPU works on the buffers. */
void listing_close(struct listed_buffers *buffers);

static inline bool listing_has_relay(const struct listed_buffers *buffers, enum half half)
{
    return buffers->relays[half].relay.at != NULL;
}

#endif
