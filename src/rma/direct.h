/* The direct route: every rank of a window maps the others' device memory by CUDA IPC, and an
 * access is a copy or a kernel of the calling rank. Targets in host memory stay with the host MPI.
 * Attached memory that an origin cannot map is copied for it by its owner: see rma/proxy.h.
 *
 * Epochs are granted through shared memory, so a passive target need not call MPI at all, and an
 * access never lands before the host MPI would have let it. A dynamic window can have both kinds of
 * memory on one rank, so its locks are the host MPI's. Thread-safe.
 */
#ifndef GPUMPI_RMA_DIRECT_H
#define GPUMPI_RMA_DIRECT_H

#include "rma/epoch_group.h"
#include "rma/region.h"
#include "rma/update.h"

struct direct;

/* What this rank brings to a window. */
struct direct_share {
    enum arrangement {
        ARRANGED_APART,      /* Each rank has memory of its own. */
        ARRANGED_CONTIGUOUS, /* Rank 0 has that of all, in rank order. */
        ARRANGED_DYNAMIC
    } arrangement;
    const struct view *device; /* NULL if it has none, or the host MPI takes it */
    MPI_Aint size, disp_unit;
};

/* Collective over ranks that share a node and have agreed. It blocks in the host MPI. `*direct` is
 * left NULL on every rank unless the route is possible. */
int direct_open(MPI_Comm comm, const struct direct_share *share, struct direct **direct);

/* Collective. On return, even with an error, no other rank uses this rank's memory. */
int direct_leave(struct direct *direct, MPI_Win win);

/* NULL is allowed. */
void direct_close(struct direct *direct);

bool direct_is_dynamic(const struct direct *direct);

/* Whether the route does all for the rank, locks included. False for a NULL `direct`, an invalid
 * rank, a target in host memory and a dynamic window. */
bool direct_serves(const struct direct *direct, int rank);

bool direct_has_host_targets(const struct direct *direct);

/* A rank's memory as this one has mapped it. */
struct direct_memory {
    char *base;
    MPI_Aint size, disp_unit;
};

/* For MPI_PROC_NULL, that of the first rank with any. The rank is valid. */
struct direct_memory direct_memory_of(const struct direct *direct, int rank);

/* Lists device memory for the origins to map, and sets `*mapped`, if CUDA can export it. The
 * regions of one allocation all take one route. */
int direct_attach(struct direct *direct, MPI_Win win, const struct view *device, bool *mapped);

/* Lists a region whose shadow the host MPI has. */
int direct_attach_shadowed(struct direct *direct, const struct region *region);

/* Whether a valid rank has listed any. False for a NULL `direct`. */
bool direct_has_regions(const struct direct *direct, int rank);

/* region_find in that rank's list. */
struct region direct_find_region(const struct direct *direct, int rank, struct byte_range range);

/* Takes either kind off the list. False if it is not there. */
bool direct_detach(struct direct *direct, const void *base);

/* One access, from its checks to its end. It may be moved by assignment. */
struct direct_call {
    enum rma_verb verb;
    int rank;
    struct view views[RMA_ROLES], target;
    struct update update;
    struct import *import;    /* of an attached region */
    struct proxy_desk *proxy; /* in place of that; `target` then has the owner's address */
};

/* Checks an access to a rank that the route serves, or to its mapped regions. After an error there
 * is nothing to close. */
int direct_call_open(struct direct *direct, const struct origin *origin,
                     const struct rma_access *access, struct direct_call *call);

/* Where it can, starts the call with the GPU waiting for the program's work, and sets `*started`.
 */
int direct_call_try_start(struct direct *direct, const struct origin *origin,
                          struct direct_call *call, bool *started);

/* The view whose context's work must precede the call besides that of `views`, or NULL. */
const struct view *direct_call_own_target(const struct direct *direct,
                                          const struct direct_call *call);

/* Starts it, once the program's work has ended. Accumulates and atomics are done on return. */
int direct_call_start(struct direct *direct, const struct origin *origin, struct direct_call *call);

/* Marks the end of the accesses started so far. */
int direct_mark(struct direct *direct, struct mark *mark);

/* The data may still be on its way. */
int direct_call_close(struct direct *direct, struct direct_call *call);

/* Completes this rank's accesses, at both ends. */
int direct_finish(struct direct *direct);

/* Collective. Returns once every rank has called it. */
void direct_fence(struct direct *direct, bool opens_epoch);

void direct_post(struct direct *direct, const struct epoch_group *origins);
void direct_start(struct direct *direct, const struct epoch_group *targets);
int direct_complete(struct direct *direct);

/* The target is a rank that the route serves, or EVERY_TARGET. */
int direct_lock(struct direct *direct, int lock_type, int target, int assertions);
int direct_flush(struct direct *direct, int target);

/* Refuses an unlock that matches no lock. direct_unlock then lets go even if it fails. */
int direct_check_unlock(const struct direct *direct, int target);
int direct_unlock(struct direct *direct, int target);

/* For a dynamic window: the host MPI has begun, or has ended, an epoch on the target. */
void direct_note_host_lock(struct direct *direct, int target, int assertions);
void direct_note_host_unlock(struct direct *direct, int target);

bool direct_holds_a_lock(const struct direct *direct);

/* MPI_Win_sync without the host MPI. */
void direct_sync(void);

#endif
