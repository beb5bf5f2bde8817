/* What the files of the direct route share. */
#ifndef GPUMPI_RMA_DIRECT_STATE_H
#define GPUMPI_RMA_DIRECT_STATE_H

#include "core/job.h"
#include "pipeline/team.h"
#include "rma/direct.h"
#include "rma/elements.h"

/* One rank's words in shared memory. */
struct target_words {
    atomic_int holders;       /* of its window lock: how many share it, or HELD_ALONE */
    atomic_int wanted_alone;  /* by how many waiting ranks */
    atomic_bool updating;     /* An accumulate or an atomic is under way on its memory. */
    _Atomic double copied_at; /* a hint: when it last made a copy that was not small */
    /* For a dynamic window. */
    atomic_bool listing;      /* guards the list of regions */
    _Atomic uint64_t regions; /* the shared name of the first, or 0 */
    _Atomic uint64_t proxy;   /* the shared name of its desk, once it has a mapped one */
    char *anchor;             /* a host byte that it has attached, if it has ever had a region */
    atomic_uint posts[];      /* how often it has posted to each origin */
};

#define HELD_ALONE (-1)

enum hold {
    HOLD_NONE,
    HOLD_UNCHECKED, /* an epoch without the lock in shared memory */
    HOLD_ASKED,     /* The host MPI has been asked for its lock, and may not have it yet. */
    HOLD_SHARED,
    HOLD_ALONE
};

/* One rank of the window, as this rank sees it. */
struct direct_target {
    struct target_words *words;
    int node_rank;
    bool in_host;
    struct direct_memory memory;
    struct import *import;
    _Atomic double refused_until; /* CUDA has lately refused this rank one of its regions. */
    _Atomic enum hold hold;
    bool started;    /* It is in the group of the open MPI_Win_start. */
    unsigned starts; /* how many such groups it has been in */
};

struct direct {
    struct team team;
    bool dynamic;
    bool has_host_targets;
    bool left;
    atomic_bool fenced;
    bool locked_all;
    struct gpu_queue queue;    /* guarded by rma_lock */
    struct checked_op checked; /* likewise */
    struct shared_block own_words;
    struct direct_target targets[];
};

/* Takes a spin lock in shared memory, whose holder waits for no other rank. */
static inline void direct_seize(atomic_bool *lock)
{
    for (unsigned turns = 0; atomic_load(lock) || atomic_exchange(lock, true);)
        job_relax(&turns);
}

/* Has the GPU queue work in this context. Hold rma_lock. */
void direct_use_context(struct direct *direct, struct context *context);

/* Waits until this rank's epoch on the target has been granted; an error if it has none. */
int direct_await_epoch(struct direct *direct, int rank, MPI_Win win);

/* Device memory that a rank has attached. */
struct attached_region {
    struct region place;
    struct ipc_name name; /* unless it has a shadow */
};

/* The rank's lowest region that overlaps the range, or a zeroed one. */
struct attached_region direct_lowest_region(const struct direct *direct, int rank,
                                            struct byte_range range);

/* Detaches all that is left, once no other rank uses the window. */
void direct_detach_all(struct direct *direct, MPI_Win win);

#endif
