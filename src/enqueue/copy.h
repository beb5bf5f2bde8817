/* A copy between a view and packed bytes in host memory, split between the two that can make it.
 * Kernels on the program's stream move the ranges that lie on the device, and the proxy moves the
 * host blocks between them.
 */
#ifndef GPUMPI_ENQUEUE_COPY_H
#define GPUMPI_ENQUEUE_COPY_H

#include "datatype/gather.h"

/* A zeroed one is closed, and moves nothing. */
struct enqueued_copy {
    struct view view; /* borrowed: the original must stay open */
    enum direction direction;
    size_t offset, bytes; /* in the view's packed bytes */
    char *packed;
    struct device_range {
        size_t offset, bytes; /* in the copy's */
        struct gather_args kernel_args;
    } * ranges;
    size_t range_count, range_capacity;
};

/* Lists the ranges, once the view, the direction, `offset` and `bytes` are set. Clears `*ready` if
 * they lie in several contexts. Close it even after an error. */
int enqueued_copy_open(struct enqueued_copy *copy, bool *ready);
void enqueued_copy_close(struct enqueued_copy *copy);

/* Says where the packed bytes are. Clears `*ready` if a range can have no kernel. */
int enqueued_copy_prepare(struct enqueued_copy *copy, char *packed, bool *ready);

int enqueued_copy_queue(const struct enqueued_copy *copy, struct stream *stream);

/* For the proxy. Of the first `bytes`, moves those that are in no range. */
void enqueued_copy_move_host_blocks(const struct enqueued_copy *copy, size_t bytes);

#endif
