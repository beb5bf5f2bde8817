/* Proves at start-up that every rank runs the same gpumpi with the same shared settings. */
#ifndef GPUMPI_CORE_ROLLCALL_H
#define GPUMPI_CORE_ROLLCALL_H

/* Returns once every rank of MPI_COMM_WORLD has answered alike, and otherwise stops the job. */
void rollcall_run(void);

#endif
