/* The direct route: every rank of a window maps every other's device memory by CUDA IPC, and an
 * access is a copy or a kernel of the calling rank. Targets in host memory stay with the host MPI.
 *
 * Epochs are granted through shared memory, so a passive target need not call MPI at all, and an
 * access never lands before the host MPI would have let it. Thread-safe.
 */
#ifndef GPUMPI_RMA_DIRECT_H
#define GPUMPI_RMA_DIRECT_H

#include "datatype/view.h"
#include "rma/rma.h"

struct direct;

/* Collective over ranks of a job that has agreed, of which some have device memory. It blocks in
 * the host MPI. `device` is this rank's memory, or NULL if the host MPI takes it. `*direct` is left
 * NULL on every rank unless the route is wanted and possible. */
int direct_open(MPI_Comm comm, const struct view *device, MPI_Aint size, MPI_Aint disp_unit,
                struct direct **direct);

/* Collective. On return, even with an error, no other rank has this rank's memory mapped. */
int direct_leave(struct direct *direct);

/* NULL is allowed. */
void direct_close(struct direct *direct);

/* False for a NULL `direct`, an invalid rank and a target in host memory. */
bool direct_serves(const struct direct *direct, int rank);

bool direct_has_host_targets(const struct direct *direct);

/* The data may still be on its way on return, except for accumulates and request forms. */
int direct_access(struct direct *direct, const struct origin *origin,
                  const struct rma_access *access);

/* Completes this rank's accesses, at both ends. */
int direct_finish(struct direct *direct);

/* Collective. Returns once every rank has called it. */
void direct_fence(struct direct *direct, bool opens_epoch);

int direct_post(struct direct *direct, MPI_Group group);
int direct_start(struct direct *direct, MPI_Group group);
int direct_complete(struct direct *direct);

/* The target is a rank that the route serves, or EVERY_TARGET. */
int direct_lock(struct direct *direct, int lock_type, int target, int assertions);
int direct_flush(struct direct *direct, int target);

/* Refuses an unlock that matches no lock. direct_unlock then lets go even if it fails. */
int direct_check_unlock(const struct direct *direct, int target);
int direct_unlock(struct direct *direct, int target);

bool direct_holds_a_lock(const struct direct *direct);

/* MPI_Win_sync without the host MPI. */
void direct_sync(void);

#endif
