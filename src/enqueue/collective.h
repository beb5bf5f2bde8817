/* The GPU work of a persistent collective, ready to be queued on the program's stream for any
 * number of rounds. coll/on_stream.h is the collective's side of this.
 */
#ifndef GPUMPI_ENQUEUE_COLLECTIVE_H
#define GPUMPI_ENQUEUE_COLLECTIVE_H

#include "coll/on_stream.h"
#include "enqueue/copy.h"
#include "staging/pool.h"

/* A zeroed one is closed, and has no work. */
struct enqueued_collective {
    struct execution *execution;
    struct block block;
    uint32_t *gates; /* pinned: one for each part, and then that of the unpacks */
    int part_count, copy_count;
    struct enqueued_copy *copies;
    size_t staged_bytes; /* that go through pinned memory in a round */
};

/* Leaves it closed where the request is to be given to the proxy as it is. */
int enqueued_collective_open(struct enqueued_collective *work, struct request *request,
                             struct context *context);
void enqueued_collective_close(struct enqueued_collective *work);

int enqueued_collective_queue_copies(const struct enqueued_collective *work,
                                     enum direction direction, const struct stream *stream);
int enqueued_collective_queue_parts(const struct enqueued_collective *work,
                                    const struct stream *stream);

/* For the proxy. The first adds the blocks that lie in host memory to the packs. The second says
 * whether the unpacks that the stream comes to next have a result to move, and stores its host
 * blocks. */
void enqueued_collective_pack_host_blocks(const struct enqueued_collective *work);
void enqueued_collective_deliver(const struct enqueued_collective *work, bool has_result);

#endif
