/* Makes the buffers of a team's ranks reachable from whichever of them does the work. */
#ifndef GPUMPI_COLL_SHARE_H
#define GPUMPI_COLL_SHARE_H

#include "coll/transfer.h"

static inline bool share_is_allowed(const struct collective *collective)
{
    return settings.ipc != IPC_OFF && settings.staging[collective->call->family] == POLICY_AUTO;
}

/* How many relays share_offer expects to need. */
int share_count_relays(const struct transfer *transfer);

/* Posts names for this rank's device views once the program's work on them has ended. A view that
 * is not contiguous or cannot be exported is replaced by a relay, which is filled if it is read. */
enum verdict share_offer(struct transfer *transfer, struct posting *posting);

/* Call once the work has succeeded: delivers what arrived in a relay. */
int share_collect(const struct transfer *transfer);

/* The team's buffers as one context sees them. Set `team` and `context`, and zero the rest. */
struct shared {
    const struct team *team;
    struct context *context;
    struct shared_side {
        char *at;
        struct ipc_mapping *mapping;
    } send[TEAM_MAX_SIZE], recv[TEAM_MAX_SIZE];
};

/* Each maps what a rank of the team has offered, unless it is mapped already. */
bool shared_map_send(struct shared *shared, int rank);
bool shared_map_recv(struct shared *shared, int rank);

/* Call once the GPU has finished with them. */
void shared_unmap(struct shared *shared);

#endif
