/* The one record of each of the program's communicators. Thread-safe, and local unless stated.
 *
 * A record lasts until MPI_Comm_free, or until its last reference is released if that is later. The
 * host MPI is told of the free at once. While references remain, an idle request of the host's
 * keeps `handle` usable, as the program's own requests would without gpumpi.
 */
#ifndef GPUMPI_TOPOLOGY_COMMUNICATOR_H
#define GPUMPI_TOPOLOGY_COMMUNICATOR_H

#include <stdatomic.h>

#include "core/map.h"
#include "core/settings.h"
#include "topology/peer.h"

/* What a layer above keeps for a communicator. It embeds this, and is told when the record ends. */
struct attachment {
    void (*release)(struct attachment *attachment);
};

enum attachment_kind {
    ATTACHMENT_COLLECTIVES,
    ATTACHMENT_HIERARCHY,
    ATTACHMENT_BLOCK_TYPES,
    ATTACHMENT_NCCL,
    ATTACHMENT_KINDS
};

struct neighbours {
    int count;
    int *ranks;   /* in the order of a neighbourhood collective's blocks */
    int *earlier; /* for each, how often it comes before that */
};

enum answer {
    ANSWER_UNKNOWN,
    ANSWER_YES,
    ANSWER_NO
};

struct communicator {
    MPI_Comm handle;
    int rank, size;
    bool inter;
    bool of_threads; /* Its ranks are threads, and each has a record. */
    /* No rank has a peer: they are threads, or it was made before the job agreed, and so may have
     * receives that are not ready for an offer. */
    bool is_apart;
    int peer_count; /* the size of the group that data goes to and comes from */
    struct attachment *attachments[ATTACHMENT_KINDS];
    /* Set by communicator_learn_neighbours. */
    struct neighbours sources, destinations;
    bool is_cartesian;
    /* Set by topology/sync.h. */
    atomic_bool has_sync;
    _Atomic enum sync_mode sync;
    /* Private. */
    unsigned references;
    bool freed;
    MPI_Request keeper;
    struct communicator *next_ended, *next_of_thread;
    enum answer in_world, on_node;
    struct map peers;
};

/* Call once, after job_start. */
void communicator_start(void);

/* Finds or makes the record, which stays valid for as long as the program has the communicator. A
 * thread takes no lock to find the one that it found last. An invalid handle is the host's error.
 */
int communicator_get(MPI_Comm handle, struct communicator **communicator);

/* For communicator_find. Every thread forgets its last find when a record leaves the table. */
struct last_found {
    unsigned long removals;
    MPI_Comm handle;
    struct communicator *record;
};

extern atomic_ulong communicator_removals;
extern _Thread_local struct last_found communicator_last;
struct communicator *communicator_look_up(MPI_Comm handle);

/* The record if there is one, else NULL. */
static inline struct communicator *communicator_find(MPI_Comm handle)
{
    bool is_last = communicator_last.handle == handle &&
                   communicator_last.removals ==
                       atomic_load_explicit(&communicator_removals, memory_order_acquire);
    return is_last ? communicator_last.record : communicator_look_up(handle);
}

/* communicator_get, and a reference. */
int communicator_hold(MPI_Comm handle, struct communicator **communicator);

/* Another reference to a record that the caller holds. */
void communicator_share(struct communicator *communicator);

/* NULL is allowed. The last reference to a freed communicator leaves it for communicator_reap. */
void communicator_release(struct communicator *communicator);

/* Ends the records that only waited for their references. Some hosts run the program's delete
 * callbacks then, so call it without the job lock, before a call that completes or frees a request
 * returns. */
extern _Atomic(struct communicator *) communicators_ended;
void communicator_reap_ended(void);

static inline void communicator_reap(void)
{
    if (atomic_load_explicit(&communicators_ended, memory_order_relaxed))
        communicator_reap_ended();
}

/* Call when the host has made a communicator, since it may have reused a handle. `parent` has all
 * of the new one's processes, or is MPI_COMM_NULL. `like_parent` says that it is a duplicate, which
 * the host may not be ready to be asked about. */
int communicator_create(MPI_Comm handle, MPI_Comm parent, bool like_parent,
                        struct communicator **communicator);

/* Call on every rank before the program gets a communicator from a blocking call; drain first. If
 * its parent has not settled communicator_is_in_world, log2(N) rounds of messages do. */
int communicator_look_for_outsiders(struct communicator *communicator);

/* Call on each thread that has joined one of MPICH's thread communicators, and that has left it. */
int communicator_join_as_thread(MPI_Comm handle);
void communicator_leave_as_thread(MPI_Comm handle);

/* MPI_Comm_free, or with `disconnect` MPI_Comm_disconnect. It can block in the host MPI. */
int communicator_free(MPI_Comm *handle, bool disconnect);

/* Whether an intracommunicator's ranks all belong to a job that has agreed, and so run gpumpi with
 * the same settings; and whether they all share this node too. Every rank finds the same. */
bool communicator_is_in_world(struct communicator *communicator);
bool communicator_is_on_node(struct communicator *communicator);

/* Fills `sources` and `destinations`; both are empty if there is no topology. */
int communicator_learn_neighbours(struct communicator *communicator);

/* After that: whether this rank has another twice among either. */
bool communicator_repeats_neighbours(const struct communicator *communicator);

/* Collective; drain first. Makes a private communicator of the same ranks, with `neighbourly` of
 * the same neighbours too. Unlike a duplicate, it runs none of the program's attribute callbacks. A
 * grid has at most MOST_COPIED_DIMENSIONS. */
enum {
    MOST_COPIED_DIMENSIONS = 32
};
int communicator_copy(const struct communicator *communicator, bool neighbourly, MPI_Comm *copy);

/* peer_of_destination, cached. Hold the job lock. */
int communicator_peer(struct communicator *communicator, int rank, struct peer **peer);

#endif
