/* The GPU work of a persistent collective, ready to be queued on the program's stream for any
 * number of rounds. coll/on_stream.h is the collective's side of this.
 */
#ifndef GPUMPI_ENQUEUE_COLLECTIVE_H
#define GPUMPI_ENQUEUE_COLLECTIVE_H

#include "coll/on_stream.h"
#include "datatype/gather.h"
#include "staging/pool.h"

/* A zeroed one is closed, and has no work. */
struct stream_collective {
    struct execution *execution;
    struct block block;
    uint32_t *gates; /* pinned: one for each part, and then that of the unpacks */
    int part_count, copy_count;
    struct gather_args *copies;
    size_t staged_bytes; /* that go through pinned memory in a round */
};

/* Leaves it closed where the request is to be given to the proxy as it is. */
int stream_collective_open(struct stream_collective *work, struct request *request,
                           struct context *context);
void stream_collective_close(struct stream_collective *work);

int stream_collective_queue_copies(const struct stream_collective *work, enum direction direction,
                                   const struct stream *stream);
int stream_collective_queue_parts(const struct stream_collective *work,
                                  const struct stream *stream);

/* For the proxy: says whether the unpacks that the stream comes to next have a result to move. */
static inline void stream_collective_deliver(const struct stream_collective *work, bool has_result)
{
    work->gates[work->part_count] = has_result;
}

#endif
