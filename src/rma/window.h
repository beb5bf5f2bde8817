/* What gpumpi keeps for a window. One with device memory on any rank has a record from its
 * creation; any other gets one when it is first locked or a device buffer is staged for it.
 */
#ifndef GPUMPI_RMA_WINDOW_H
#define GPUMPI_RMA_WINDOW_H

#include <pthread.h>

#include "rma/exposure.h"
#include "rma/staged.h"

struct window {
    MPI_Win handle;
    int rank;                  /* set with either of the next two */
    struct exposure *exposure; /* this rank's memory, if it is on a device */
    struct direct *direct;     /* set on every rank or on none */
    atomic_int host_locks;     /* passive-target epochs open in the host MPI */
    atomic_bool fenced;        /* The latest access epoch was opened by MPI_Win_fence. */
    struct staged_queue staged;
    /* Private to window.c. */
    bool dying;
    pthread_t freer;
};

/* The record, or NULL. */
struct window *window_find(MPI_Win win);

/* Finds or makes the record of a window. */
int window_get(MPI_Win win, struct window **window);

/* The record if any rank's memory may be on a device. Free when there is no such window. */
struct window *window_find_with_device_memory(MPI_Win win);

/* A zeroed record, with room kept for it in the table. Until it is adopted, free() ends it. */
int window_new(struct window **window);

/* Enters a new record that has an exposure or the direct route. Frees just the record on failure.
 */
int window_adopt(struct window *window, MPI_Win win);

/* While the host MPI frees the window, only this thread finds the record. */
void window_set_dying(struct window *window, bool dying);

/* Frees the record and all that it holds. */
void window_remove(struct window *window);

#endif
