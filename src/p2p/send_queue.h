/* Keeps MPI's order among sends that cannot be given to the host MPI yet. A nonblocking send whose
 * whole image waits for the program's GPU work joins the queue, and so does every later send to the
 * same rank of the same communicator. Hold the job lock, except where said.
 */
#ifndef GPUMPI_P2P_SEND_QUEUE_H
#define GPUMPI_P2P_SEND_QUEUE_H

#include "device/stream.h"
#include "pipeline/engine.h"

/* The owner sets the first two fields. */
struct send_place {
    struct operation *operation;
    const struct mark *user_work;
    struct send_place *ahead; /* the send that must go first, or NULL */
    /* Private. */
    struct send_place *behind;
    uintptr_t key;
    TAILQ_ENTRY(send_place) link;
};

/* May be read without the lock. */
extern atomic_uint send_queue_length;

/* Whether a send to this destination would have to join. */
bool send_queue_holds(MPI_Comm comm, int rank);

int send_queue_join(struct send_place *place, MPI_Comm comm, int rank);
void send_queue_leave(struct send_place *place);

/* Advances the oldest sends until they have left, or wait for the program's work. Takes the lock.
 */
void send_queue_hurry(void);

#endif
