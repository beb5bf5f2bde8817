/* Receives that the program has freed unfinished. MPI_Finalize waits for them while their senders
 * may yet send. Hold the job lock, except where said.
 */
#ifndef GPUMPI_P2P_FREED_H
#define GPUMPI_P2P_FREED_H

#include "p2p/p2p_request.h"

/* A zeroed one is not listed. */
struct freed_receive {
    LIST_ENTRY(freed_receive) link;
    bool listed;
    bool from_any_source;
    struct peer *source; /* NULL also if it is outside the job */
    const struct view *view;
};

/* The view must last until freed_remove. */
void freed_add(struct freed_receive *freed, const struct p2p_request *p2p, const struct view *view);
void freed_remove(struct freed_receive *freed);

/* For MPI_Finalize, without the lock. Leaves those that get no message to the host MPI. */
void freed_finish(void);

#endif
