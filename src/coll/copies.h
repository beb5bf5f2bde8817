/* Queues the many copies of a collective in few driver calls, each of which costs as much as moving
 * some MiB.
 */
#ifndef GPUMPI_COLL_COPIES_H
#define GPUMPI_COLL_COPIES_H

#include "coll/copy_args.h"
#include "device/stream.h"

/* Copies within device memory, in no particular order. Set `stream` and zero the rest. */
struct copies {
    struct stream *stream;
    struct copy_args waiting;
};

/* Copies one source to each of the destinations, now or at copies_flush. */
int copies_add(struct copies *copies, char *source, char *const *destinations, int count,
               size_t bytes);
int copies_flush(struct copies *copies);

/* The same at once, from device or host memory. */
int copies_fan_out(struct stream *stream, struct spot source, char *const *destinations, int count,
                   size_t bytes);

#endif
