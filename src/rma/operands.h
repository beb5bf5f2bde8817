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

/* Waits for the program's work on the views, once for each context. */
int operands_await_user_work(const struct view views[RMA_ROLES]);

void operands_close(struct view views[RMA_ROLES]);

/* Makes the call in the host MPI. */
int operands_forward(const struct rma_access *access);

#endif
