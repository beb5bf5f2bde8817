/* The calling rank's buffers in one access, and the host MPI's form of the call. */
#ifndef GPUMPI_RMA_OPERANDS_H
#define GPUMPI_RMA_OPERANDS_H

#include "datatype/view.h"
#include "rma/rma.h"

/* Whether MPI uses the buffer. It ignores the source of MPI_NO_OP. */
static inline bool operand_is_used(const struct rma_access *access, enum rma_role role)
{
    if (!access->buffers[role].name)
        return false;
    bool fetches = access->verb == RMA_GET_ACCUMULATE || access->verb == RMA_FETCH_AND_OP;
    return role != RMA_SOURCE || !fetches || access->op != MPI_NO_OP;
}

/* Opens a view of each buffer that is used, and applies the policy: `stage` says which of them the
 * host MPI may not be given. Call operands_close whatever this returns. */
int operands_open(const struct origin *origin, const struct rma_access *access,
                  struct view views[RMA_ROLES], bool stage[RMA_ROLES]);

/* Marks the end of the program's work on the views, and on `other` unless that is NULL. Where they
 * have several contexts, it waits for all but one. */
int operands_mark_user_work(const struct view views[RMA_ROLES], const struct view *other,
                            struct mark *mark);

void operands_close(struct view views[RMA_ROLES]);

/* Makes the call in the host MPI. */
int operands_forward(const struct rma_access *access);

/* Has the host MPI check the access without performing it. MPI_PROC_NULL for the rank checks just
 * the arguments; the true one checks that too, and the epoch. */
int operands_rehearse(const struct rma_access *access, int rank);

#endif
