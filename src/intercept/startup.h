/* Starts and stops gpumpi around the host MPI's own start-up and shutdown.
 *
 * Under MPI_Init the ranks agree and cooperate. MPI_Session_init is local, so a process that begins
 * with it, or goes on with a session after MPI_Finalize, runs alone: it stages every buffer whole,
 * on a session of gpumpi's own, until it calls MPI_Init or has closed everything.
 */
#ifndef GPUMPI_INTERCEPT_STARTUP_H
#define GPUMPI_INTERCEPT_STARTUP_H

#include "core/host.h"

/* Finds the host MPI and reads the settings. Any thread may call it, many times. */
void startup_prepare(void);
void startup_read_settings(void);

/* Each takes the arguments of the MPI function it is named after. */
int startup_init(int *argc, char ***argv);
int startup_init_thread(int *argc, char ***argv, int required, int *provided);
int startup_finalize(void);
#ifdef HOST_HAS_Session_init
int startup_session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session *session);
int startup_session_finalize(MPI_Session *session);
#endif

#endif
