/* A proxy makes the MPI calls that are enqueued on one CUDA stream, on a thread of its own. Each
 * stream has one, because a collective may block it inside the host MPI. The thread sleeps while
 * nothing is enqueued and no graph is alive. Thread-safe.
 */
#ifndef GPUMPI_ENQUEUE_PROXY_H
#define GPUMPI_ENQUEUE_PROXY_H

#include "enqueue/sequence.h"

struct proxy;

/* Starts a proxy with one reference. It ends once it has neither references nor work, and in
 * MPI_Finalize at the latest, which waits for what has been enqueued. */
int proxy_create(void *cuda_stream, struct proxy **proxy);

void proxy_hold(struct proxy *proxy);
void proxy_release(struct proxy *proxy);

struct context *proxy_context(const struct proxy *proxy);

/* Where a step would be enqueued now. */
int proxy_locate(struct proxy *proxy, struct bounce_place *place);

/* Queues a step on the stream, with the packs that precede it and the unpacks that follow. Call
 * without the job lock. */
int proxy_enqueue(struct proxy *proxy, unsigned actions, int count,
                  const struct sequence_entry *entries);

#endif
