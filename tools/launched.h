#ifndef GPUMPI_TOOLS_LAUNCHED_H
#define GPUMPI_TOOLS_LAUNCHED_H

#include <stdbool.h>
#include <stdlib.h>

/* Whether mpiexec or a scheduler started this process. On many clusters MPI_Init fails otherwise.
 */
static inline bool is_launched(void)
{
    return getenv("PMI_RANK") || getenv("PMI_ID") || getenv("PMIX_RANK") ||
           getenv("OMPI_COMM_WORLD_RANK") || getenv("SLURM_STEP_ID") || getenv("PALS_RANKID");
}

#endif
