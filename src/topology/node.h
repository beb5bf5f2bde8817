/* The ranks of this node: which GPU each uses, and hints about what each is doing. They post these
 * on a notice board in shared memory. A stale notice costs time, never data.
 */
#ifndef GPUMPI_TOPOLOGY_NODE_H
#define GPUMPI_TOPOLOGY_NODE_H

#include <stdatomic.h>
#include <sys/types.h>

#include "device/context.h"

struct notice {
    _Alignas(64) _Atomic uint64_t gpu; /* a digest of the UUID of the GPU it last used, or 0 */
    _Atomic double copied_at;          /* when it last queued a copy between two processes */
    atomic_uint invitations;           /* made since it last offered device memory itself */
    atomic_bool receives_on_device;    /* Its last large message went into device memory. */
    /* These four are never stale. */
    _Atomic pid_t process; /* 0 until it has the board */
    atomic_bool examining; /* A probe is taking an offer from the host MPI. */
    atomic_bool closing;   /* It is in MPI_Finalize, and will start no more sends. */
    atomic_bool finalized; /* It will receive nothing more. */
    /* At least the number of offers that the node's ranks have sent it and it has not yet seen. */
    _Alignas(64) _Atomic uint64_t unseen_offers;
    /* See pipeline/background.h. */
    _Alignas(64) atomic_uint polls; /* counts the program's polls of the engine */
    atomic_uint bell;               /* the futex on which its progress thread sleeps */
    _Atomic double rung_at;
};

/* Gives this module a zeroed board with an entry for each rank of job.node, or NULL for none. */
void node_use_board(struct notice *board);

/* The notice of a rank of job.node. NULL for rank -1, and if there is no board. */
struct notice *node_notice(int node_rank);
struct notice *node_own_notice(void);

/* Whether the process of a rank that has a notice has ended. One in another PID namespace may seem
 * to have. */
bool node_seems_dead(int node_rank);

/* A word, never 0, that tells the context's GPU from the node's others. */
uint64_t node_gpu_digest(const struct context *context);

/* Posts the GPU in use, and updates the context's `gpu_is_shared`. Hold the job lock. */
void node_announce(struct context *context);

/* Whether a rank of job.node uses the context's GPU. True too while its GPU is unknown. */
bool node_may_share_gpu(int node_rank, const struct context *context);

#endif
