/* When queued work runs. Each piece is held back for a seeded time, after which a worker thread
 * runs it. A caller that waits runs just the work it is waiting for, at once, so that everything it
 * forgot to wait for is still undone. The worker starts with the first piece and sleeps when idle.
 */
#ifndef GPUMPI_SIM_SCHEDULE_H
#define GPUMPI_SIM_SCHEDULE_H

#include "context.h"

/* Records are used again but never freed, and their counts only grow, so a point stays valid. */
struct stream {
    struct context *context; /* NULL once the handle is destroyed or its context is */
    struct context *worked_for;
    bool retired; /* Its context died. The handle is never given out again. */
    bool blocking, legacy, per_thread;
    bool joins;       /* It has no handle, and waits for the others in streams_join. */
    pthread_t thread; /* per_thread: its owner */
    uint64_t queued, done;
    struct work *first, *last;
    CUstreamCaptureStatus capture;
    CUstreamCaptureMode capture_mode;
    pthread_t capturer;
    struct graph *graph; /* what the capture has recorded */
    struct stream *next;
};

extern struct stream *all_streams;

/* The moment when a stream has done `count` pieces of work. A zeroed point has been reached. */
struct point {
    struct stream *stream;
    uint64_t count;
};

static inline struct point end_of(struct stream *stream)
{
    return (struct point){stream, stream->queued};
}

/* Queues `run` with a copy of `data`. It may return CUDA_ERROR_NOT_READY to be tried again; any
 * other error faults the context. While the stream is being captured, the first two add to its
 * graph and the third does nothing. */
CUresult schedule_work(struct stream *stream, CUresult (*run)(const void *data), const void *data,
                       size_t bytes);
CUresult schedule_host_function(struct stream *stream, CUhostFn function, void *argument);
CUresult schedule_after(struct stream *stream, struct point point);

/* Whether the point has been reached. Sometimes does a step towards it. */
bool schedule_poll(struct point point);

void schedule_wait(struct point point);

/* Waits for all that the context's streams hold now. */
void schedule_wait_context(const struct context *context);

#endif
