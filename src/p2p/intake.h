/* Brings a payload into a view piece by piece, from wherever its pieces are: an image, a hand-off,
 * or the private communicator. Hold the job lock.
 *
 * After a failed copy the pieces are still taken, and dropped, so that the sender finishes.
 */
#ifndef GPUMPI_P2P_INTAKE_H
#define GPUMPI_P2P_INTAKE_H

#include "core/report.h"
#include "p2p/claim.h"
#include "staging/pool.h"

struct piece {
    size_t offset, bytes;
    struct spot from;    /* NULL if the host MPI receives it in place */
    struct block block;  /* owns `from`, unless that is the sender's memory */
    MPI_Request request; /* until the bytes are there */
    /* A piece read from the sender's memory is written once the claim has released this many
     * chunks, and any other once its mark has passed. */
    uint32_t release_count;
    struct stream *stream;
    struct mark written;
};

struct intake {
    const struct origin *origin;
    const struct view *view;
    size_t bytes; /* of the message, which may be more than the view holds */
    size_t taken; /* by pieces so far */
    int error;    /* already printed */
    enum route route;
    int sender, tag;
    size_t chunk;
    struct claim claim;
    bool diverted;
    /* Counts of the pieces that have been begun, queued for writing, and finished. */
    unsigned begun, queued, finished;
    struct piece pieces[WINDOW];
};

/* The payload is the first `bytes` of `image`, which the intake takes over. */
void intake_open_image(struct intake *intake, const struct origin *origin, const struct view *view,
                       struct block *image, size_t bytes);

void intake_open_offer(struct intake *intake, const struct origin *origin, const struct view *view,
                       const struct offer *offer);

/* Whether the payload is a small image that the next intake_advance will queue. */
bool intake_is_short_upload(const struct intake *intake);

/* Call only once the view may be written. Returns true at the end, when nothing is left to close.
 */
bool intake_advance(struct intake *intake);

#endif
