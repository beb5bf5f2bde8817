/* What gpumpi keeps for a window. One that has, or may get, CUDA memory on any rank has a record
 * from its creation; any other gets one when it is first locked or a device buffer is staged for
 * it.
 */
#ifndef GPUMPI_RMA_WINDOW_H
#define GPUMPI_RMA_WINDOW_H

#include <pthread.h>

#include "rma/allocate.h"
#include "rma/direct.h"
#include "rma/directory.h"
#include "rma/notes.h"
#include "rma/staged.h"

struct window {
    MPI_Win handle;
    int rank, size;                    /* set if it has any of the next four */
    struct exposure *_Atomic exposure; /* this rank's CUDA memory */
    /* Every rank has the same one of these three, or none has any. */
    struct direct *direct;
    struct notes *notes;
    struct directory *directory;
    struct epoch_group origins, targets; /* of MPI_Win_post and MPI_Win_start, for the first two */
    bool is_shared;                      /* made by MPI_Win_allocate_shared */
    struct allocated_memory allocated;
    atomic_int host_locks; /* passive-target epochs open in the host MPI */
    atomic_bool fenced;    /* The latest access epoch was opened by MPI_Win_fence. */
    struct staged_queue staged;
    _Atomic uint64_t deferred_added, deferred_issued; /* see rma/deferred.h */
    atomic_int deferred_error;                        /* printed, and not raised yet */
    /* Private to window.c. */
    atomic_bool adopted;
    bool dying;
    pthread_t freer;
};

/* The record, or NULL. */
struct window *window_find(MPI_Win win);

/* Finds or makes the record of a window. */
int window_get(MPI_Win win, struct window **window);

/* The record if it was adopted. Free when there is no such window. */
struct window *window_find_with_device_memory(MPI_Win win);

/* A zeroed record, with room kept for it in the table. */
int window_new(struct window **window);

/* Enters a new record in the table. */
int window_enter(struct window *window, MPI_Win win);

/* Call once an entered record has an exposure, notes or the direct route. It may be repeated. */
void window_adopt(struct window *window);

/* Whether device memory can be attached to it. */
static inline bool window_is_dynamic(const struct window *window)
{
    return window->directory || direct_is_dynamic(window->direct);
}

/* False if the rank, which may be invalid, has certainly attached no device memory. */
bool window_may_have_regions(const struct window *window, int rank);

/* Otherwise: region_find among that rank's regions. It may wait for the host MPI to reach it. */
int window_find_region(const struct window *window, int rank, struct byte_range range,
                       struct region *region);

/* Applies the policy to memory that is to be exposed. `*on_device` says that the host MPI cannot be
 * given it. The view is left open for that, and for managed memory. */
int window_classify(const struct origin *origin, const void *base, MPI_Aint size, struct view *view,
                    bool *on_device);

/* Call once the host MPI has accepted an access, so that a shadow learns of what it writes. */
int window_note_access(struct window *window, const struct rma_access *access);

/* While the host MPI frees the window, only this thread finds the record. */
void window_set_dying(struct window *window, bool dying);

/* Frees the record, entered or not, and all that it holds. Collective if it has connected notes or
 * a directory. */
int window_destroy(struct window *window);

#endif
