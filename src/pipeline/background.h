/* The progress thread. It advances the operations that ask for it (engine_set_background) while the
 * program computes or is blocked inside the host MPI, and stands back while the program polls. It
 * sleeps when there are none, and a rank of the node that is kept waiting wakes it.
 */
#ifndef GPUMPI_PIPELINE_BACKGROUND_H
#define GPUMPI_PIPELINE_BACKGROUND_H

#include <stdbool.h>
#include <stdint.h>

/* Starts the thread if need be. False if the system refuses one, or MPI_Finalize has ended it: the
 * caller must then do without. Hold the job lock, which is a real one from then on. */
bool background_start(void);

/* Call before the host's MPI_Finalize, during which no other thread may be in the host MPI. */
void background_stop_host_calls(void);

/* An operation's wait for another rank of the node. Zero it whenever that rank has made a move. */
struct background_wait {
    double due;
    unsigned polls;
};

/* Call at each turn of such a wait. Wakes the rank's thread if its program is not polling. */
void background_await(struct background_wait *wait, int node_rank);

/* For the engine: the program has polled; the thread has its first operation. */
void background_note_poll(void);
void background_note_work(void);

#endif
