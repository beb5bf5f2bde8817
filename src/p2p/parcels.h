/* The sender's side of the private communicator: downloads chunks and sends them as messages, in
 * order, under one tag. Hold the job lock.
 */
#ifndef GPUMPI_P2P_PARCELS_H
#define GPUMPI_P2P_PARCELS_H

#include <sys/queue.h>

#include "datatype/view.h"
#include "p2p/offer.h"

/* A zeroed struct has nothing to send. */
struct parcels {
    const struct view *view;
    const struct offer *offer;
    int destination;
    bool spilling; /* Ignore the window: copy all that is left to host memory now. */
    size_t next;   /* offset of the first byte that has no parcel */
    uint64_t steps;
    unsigned count, window;
    STAILQ_HEAD(, parcel) queue;
    struct parcel *unsent; /* the first that is still downloading */
    bool aborted;
    MPI_Request notice;
};

/* Reserves a tag that no other live transfer of this rank has. */
int parcels_take_tag(int32_t *tag);
void parcels_give_tag(int32_t tag);

/* Sends the view's bytes from `offset` on. The view and the offer must outlast the parcels. */
void parcels_open(struct parcels *parcels, const struct view *view, const struct offer *offer,
                  int destination, size_t offset);

/* Call only once the view may be read. */
int parcels_advance(struct parcels *parcels);

/* Stops, and tells the receiver so with an empty message. */
void parcels_abort(struct parcels *parcels);

/* Whether the host MPI has been handed all that there is to send. */
static inline bool parcels_are_posted(const struct parcels *parcels)
{
    return !parcels->view || (parcels->next == parcels->view->bytes && !parcels->unsent);
}

static inline bool parcels_are_delivered(const struct parcels *parcels)
{
    return parcels_are_posted(parcels) && !parcels->count && !parcels->aborted;
}

/* Whether any transfer has a chunk that its receiver has not taken. */
bool parcels_any_in_flight(void);

/* For MPI_Finalize: receives and drops one chunk that nothing is going to ask for. */
void parcels_discard_one(void);

#endif
