/* Chores that wait for a moment at which the GPU is idle: loading kernels, unmapping what peers
 * have freed, and giving back idle memory. They run at the end of the program's MPI calls, on its
 * own thread, where it cannot be launching a kernel at the same time. Thread-safe.
 */
#ifndef GPUMPI_STAGING_UPKEEP_H
#define GPUMPI_STAGING_UPKEEP_H

void upkeep_start(void);

/* Call at the end of each MPI call once a context exists. It takes about 2% of the time at most. */
void upkeep_if_due(void);

/* Does the chores now. On both sides of a barrier, that leaves no peer holding what a rank freed
 * before it. Returns `result`. */
int upkeep_now(int result);

#define WITH_UPKEEP(barrier) (upkeep_now(0), upkeep_now(barrier))

#endif
