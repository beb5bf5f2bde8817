/* A pinned bounce buffer that stands in for a device buffer of an enqueued call. Kernels on the
 * program's own stream fill and empty it, so the proxy moves only host memory and needs nothing of
 * the GPU. While a stream waits, CUDA may hold back whatever else is queued later: see
 * docs/streams.md. Thread-safe.
 */
#ifndef GPUMPI_ENQUEUE_BOUNCE_H
#define GPUMPI_ENQUEUE_BOUNCE_H

#include "core/settings.h"
#include "enqueue/copy.h"

/* Where work is being enqueued. All that is enqueued in one place runs in order. */
struct bounce_place {
    struct context *context;
    const void *stream;
    uint64_t capture; /* 0 unless the stream is being captured */
};

/* A zeroed one is closed, and queueing it does nothing. */
struct bounce {
    struct view view;
    struct bounce_memory *memory;
    char *at; /* the packed bytes; NULL if closed */
    struct enqueued_copy copy;
    struct view shape; /* if open, host memory in the layout of `view` */
    char *shape_memory;
};

struct bounce_needs {
    enum direction direction;
    enum family family;
    size_t slack; /* bytes of room after the view's */
    bool lasting; /* It is for a persistent request, which may be started in other places too. */
};

/* Takes over an open view. Leaves the bounce buffer closed, and closes the view, where the buffer
 * is to be given to the proxy as it is. */
int bounce_open(struct bounce *bounce, struct view *view, const struct bounce_place *place,
                struct bounce_needs needs);

/* Call once the GPU and the host MPI have finished with it. */
void bounce_close(struct bounce *bounce);

/* Queues the pack or the unpack. */
int bounce_queue(const struct bounce *bounce, struct stream *stream);

/* For the proxy. The first adds the blocks that lie in host memory to a pack. The second stores
 * those among the first `bytes`, and tells the unpack how much to move when it runs. */
void bounce_pack_host_blocks(const struct bounce *bounce);
void bounce_deliver(const struct bounce *bounce, size_t bytes);

/* An operation expects its operands in the datatype's own layout. Where that has gaps, this adds a
 * shape, which bounce_reshape fills from the packed bytes (UNPACK) or empties into them (PACK).
 * Closes the bounce buffer instead if host and device blocks lie too far apart for a shape. */
int bounce_add_shape(struct bounce *bounce);
int bounce_reshape(const struct bounce *bounce, enum direction direction);

static inline char *bounce_operand_of(const struct bounce *bounce)
{
    return bounce->shape.type ? bounce->shape.base : bounce->at;
}

/* Says that its last use has been enqueued. Later calls in the same place then share its memory, so
 * that a long queue of them pins no more than one does. */
void bounce_pass_on(const struct bounce *bounce, const struct bounce_place *place);

#endif
