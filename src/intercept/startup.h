/* Starts gpumpi around the host MPI's own start-up. */
#ifndef GPUMPI_INTERCEPT_STARTUP_H
#define GPUMPI_INTERCEPT_STARTUP_H

/* Finds the host MPI and reads the settings. Any thread may call it, many times. */
void startup_prepare(void);

/* Each takes the arguments of the MPI function it is named after. */
int startup_init(int *argc, char ***argv);
int startup_init_thread(int *argc, char ***argv, int required, int *provided);

#endif
