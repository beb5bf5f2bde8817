/* Lets a round of a persistent collective have its GPU work on a stream of the program's, queued
 * before the round has started. The round's plan then needs nothing of the GPU itself.
 *
 * Copies between the program's buffers and images or relays are the same in every round. Which rank
 * does a part of a mapped collective is not, so each rank queues every part behind a *gate*
 * (device/kernel.h), and opens the gates of those that it takes.
 */
#ifndef GPUMPI_COLL_ON_STREAM_H
#define GPUMPI_COLL_ON_STREAM_H

#include "datatype/layout.h"
#include "datatype/view.h"
#include "pipeline/request.h"

struct execution;

/* NULL unless the request is a persistent collective that can run so on a stream of `context`. */
struct execution *on_stream_find(struct request *request, struct context *context);

/* A range of a view's packed bytes, and where the caller is to put them before the round, or get
 * them after it. Some or all of them may lie in host memory, or in further contexts. */
struct on_stream_copy {
    const struct view *view;
    size_t offset, bytes;
    char *packed;
    enum direction direction;
};

/* Fills in up to `capacity` copies, and returns how many there are. */
int on_stream_list_copies(const struct execution *e, struct on_stream_copy *copies, int capacity);

int on_stream_count_parts(const struct execution *e);
int on_stream_queue_part(const struct execution *e, int part, struct stream *gated);

/* These go round a round: before its start, and once it has completed. */
int on_stream_begin(struct execution *e);
void on_stream_end(struct execution *e);

/* Call while the stream waits just ahead of the parts. Sets the gate of each part that this rank
 * takes, and returns true once every part has been taken by some rank. */
bool on_stream_take_parts(struct execution *e, uint32_t *gates);

/* Call once the stream has passed the parts. Shuts the gates. */
void on_stream_finish_parts(struct execution *e, uint32_t *gates);

#endif
