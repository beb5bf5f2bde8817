/* A pinned bounce buffer that stands in for a device buffer of an enqueued call. Kernels on the
 * program's own stream fill and empty it, so the proxy moves only host memory and needs nothing of
 * the driver. That is quicker for small payloads, and safe while the program is inside a driver
 * call that waits for its stream and keeps other threads out.
 */
#ifndef GPUMPI_ENQUEUE_BOUNCE_H
#define GPUMPI_ENQUEUE_BOUNCE_H

#include "core/settings.h"
#include "datatype/gather.h"
#include "staging/pool.h"

/* A zeroed one is closed, and packing or unpacking it does nothing. */
struct bounce {
    struct view view;
    struct block block;
    char *at;        /* the packed bytes; NULL if closed */
    size_t *arrived; /* pinned: how many of them an unpack is to move when it runs */
    struct gather_args kernel_args;
};

/* Takes over an open view, to which it adds `slack` bytes of room. Leaves the bounce buffer closed,
 * and closes the view, where the buffer is to be given to the proxy as it is. */
int bounce_open(struct bounce *bounce, struct view *view, enum family family,
                const struct context *context, size_t slack);

/* Call once the GPU and the host MPI have finished with it. */
void bounce_close(struct bounce *bounce);

int bounce_pack(const struct bounce *bounce, struct stream *stream);
int bounce_unpack(const struct bounce *bounce, struct stream *stream);

#endif
