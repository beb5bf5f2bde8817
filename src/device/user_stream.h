/* A stream of the program's own, on which gpumpi queues work at the program's request.
 *
 * Queueing can block once the stream is long, until the GPU has caught up. So hold no lock that the
 * stream's earlier work needs in order to end.
 */
#ifndef GPUMPI_DEVICE_USER_STREAM_H
#define GPUMPI_DEVICE_USER_STREAM_H

#include <stdatomic.h>

#include "device/context.h"

/* Wraps a cudaStream_t. A default stream is that of the calling thread's context. The result serves
 * for the functions below and for launches, and needs no closing. */
int user_stream_open(void *handle, struct stream *stream);

/* Has the stream store `value` in a pinned word once its earlier work has ended. With `hold`, its
 * later work then waits until the word is 0 again. */
int user_stream_signal(struct stream *stream, _Atomic uint32_t *word, uint32_t value, bool hold);

/* Waits for every stream of the context, or until the GPU has failed or been reset. */
void user_stream_await_all(struct context *context);

/* The capture that is recording a stream's work in a graph. */
struct graph_capture {
    bool active;
    uint64_t id; /* never reused, and 0 if there is none */
    void *graph;
};

int user_stream_capture(struct stream *stream, struct graph_capture *capture);

/* Arranges for `forget` to be called once the captured graph, and all that were made from it, have
 * been destroyed and have ended. It is called after a failure too. It runs on any thread, perhaps
 * after MPI_Finalize, and may not call the driver. */
int user_stream_tie_to_graph(struct stream *stream, const struct graph_capture *capture,
                             void (*forget)(void *argument), void *argument);

#endif
