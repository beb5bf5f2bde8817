/* A thread that repeats one short job a few times a second, so that it is done while the program
 * makes no MPI call. Unlike the progress thread it never takes the job lock, which can therefore
 * stay a flag.
 */
#ifndef GPUMPI_STAGING_LOOKOUT_H
#define GPUMPI_STAGING_LOOKOUT_H

#include <stdbool.h>

/* Has `look` repeated, under the device lock, until it returns false. The thread then sleeps until
 * the next call. Nothing happens if the system refuses a thread. Hold the device lock. */
void lookout_post(bool (*look)(void));

/* For MPI_Finalize: ends the thread for good. Hold no lock. */
void lookout_stop(void);

#endif
