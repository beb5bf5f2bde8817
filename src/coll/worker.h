/* Does a collective's work on the GPU, from the listings of all its ranks.
 *
 * Work from a different process than the last costs a GPU a switch of some 145 microseconds. So
 * each GPU has one part of the work, and one rank does that part for all. Where every rank's result
 * comes from the same inputs, a part is a slice of them, which spreads the traffic over every GPU's
 * links. Otherwise it is all that goes to the ranks on that GPU.
 *
 * Call these only while the ballot's entries hold still.
 */
#ifndef GPUMPI_COLL_WORKER_H
#define GPUMPI_COLL_WORKER_H

#include "coll/ballot.h"
#include "coll/listing.h"

/* One call's vote. */
struct vote {
    struct ballot *ballot;
    uint64_t number;
};

/* Every rank's named memory, as one context sees it. A zeroed record is closed. */
struct worker {
    int size; /* 0 while closed */
    struct worker_rank {
        const struct listing *listing;
        int count;
        struct import *imports[LISTING_MOST_NAMES];
        uintptr_t shifts[LISTING_MOST_NAMES]; /* from the owner's addresses to ours */
    } * ranks;
    int part_count, part_of[BALLOT_MOST_RANKS];
    bool owns_listings;
};

/* Whether every rank has made the same call, and every block is as long as its counterpart. Calls
 * that do not match are the host MPI's to complain of. */
bool worker_finds_match(struct vote vote, const struct collective *c);

/* Maps it all, and has the kernels ready. False, with nothing held, if either cannot be done. */
bool worker_open(struct worker *worker, struct vote vote, const struct listed_buffers *own,
                 struct call *call);

/* Call once the GPU has finished. */
void worker_close(struct worker *worker);

/* Lets parts be queued at any later time, if there is memory for that. */
void worker_copy_listings(struct worker *worker, struct call *call);

bool worker_maps_the_same(const struct worker *one, const struct worker *other);

int worker_queue_part(const struct worker *worker, const struct listed_buffers *own, int part,
                      struct stream *stream);

#endif
