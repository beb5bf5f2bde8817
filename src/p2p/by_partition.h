/* A partitioned round that goes as one ordinary message for each of the sender's partitions, so
 * that each can arrive before the next is ready. Call these without the lock.
 */
#ifndef GPUMPI_P2P_BY_PARTITION_H
#define GPUMPI_P2P_BY_PARTITION_H

#include "p2p/p2p_request.h"

struct by_partition;

/* Cuts `view`, the buffer of `whole`, into `count` messages. Their tags are a run from
 * network_take_tags that begins with that of `whole`. Both must outlast the result, which is given
 * to free(). */
int by_partition_create(struct by_partition **messages, struct p2p_request *whole,
                        const struct view *view, int count);

/* Begins a round, at the end of which the request of `whole` completes. */
int by_partition_begin(struct by_partition *messages);

/* Then the receiver posts every message, and the sender sends `low` to `high` as they are ready. */
void by_partition_receive(struct by_partition *messages);
int by_partition_ready(struct by_partition *messages, int low, int high);

/* Whether these packed bytes of the view are in place. */
bool by_partition_has(const struct by_partition *messages, size_t offset, size_t bytes);

#endif
