/* A sequence is the steps that were enqueued on one stream directly, or captured from it in one
 * graph, and the pinned word through which the GPU announces them:
 *
 *     GPU                              proxy
 *     word = step's number       -->   carries out the steps up to that one
 *     waits until word is 0      <--   word = 0, if that step holds the stream
 *
 * Nothing in this depends on how often it has happened before, so a graph can replay it.
 */
#ifndef GPUMPI_ENQUEUE_SEQUENCE_H
#define GPUMPI_ENQUEUE_SEQUENCE_H

#include <pthread.h>

#include "device/user_stream.h"
#include "enqueue/task.h"

/* What a step does with its tasks. With none it only keeps them alive until the stream is there. */
enum {
    SEQUENCE_STARTS = 1,
    SEQUENCE_WAITS = 2,
    SEQUENCE_OPENS_GATES = 4 /* of one collective, whose parts are queued next */
};

struct sequence_step {
    TAILQ_ENTRY(sequence_step) link;
    uint32_t number; /* never 0 */
    unsigned actions;
    bool holds;
    int count;
    struct sequence_entry {
        struct task *task;
        MPI_Status *status;
    } entries[];
};

struct sequence {
    struct block block;
    _Atomic uint32_t *word;
    bool captured;
    uint64_t capture_id;
    pthread_mutex_t mutex; /* guards the next two */
    TAILQ_HEAD(, sequence_step) steps;
    uint32_t appended;
    atomic_size_t length;
    atomic_int owners; /* the proxy, and a captured sequence's graph */
    /* The proxy's own. */
    struct sequence *_Atomic next;
    struct sequence_step *current;  /* taken, and not yet finished */
    struct sequence_step *previous; /* captured: the last that was finished */
    uint32_t taken;
    struct task *gated; /* whose parts follow the last step */
};

int sequence_create(struct context *context, struct sequence **sequence);

/* Makes it a captured sequence, which keeps its steps for as long as the graph can be launched. */
int sequence_tie_to_graph(struct sequence *sequence, struct stream *stream,
                          const struct graph_capture *capture);

static inline bool sequence_graph_is_gone(const struct sequence *sequence)
{
    return sequence->owners == 1;
}

/* Drops the steps and the proxy's share of the sequence. */
void sequence_destroy(struct sequence *sequence);

/* Adds a step that holds its tasks, and queues its announcement. One thread at a time. */
int sequence_append(struct sequence *sequence, struct stream *stream, unsigned actions, int count,
                    const struct sequence_entry *entries);

/* For the proxy: makes the next step current, if the stream has got there and none is current. */
bool sequence_take(struct sequence *sequence);

/* Ends the current step, and lets the stream go on. */
void sequence_finish(struct sequence *sequence);

#endif
