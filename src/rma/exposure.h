/* The device memory that this rank exposes in a window, and how the program's own use of it is
 * ordered with other ranks' accesses. Functions that take an exposure do nothing for NULL.
 * Thread-safe, under a mutex of its own that is taken before the job lock.
 */
#ifndef GPUMPI_RMA_EXPOSURE_H
#define GPUMPI_RMA_EXPOSURE_H

#include "core/error.h"
#include "rma/shadow.h"

struct exposure {
    struct view view;     /* of bytes */
    struct shadow shadow; /* zeroed on the direct route */
    MPI_Aint size;        /* MPI_WIN_SIZE and MPI_WIN_MODEL point at these two */
    int model;
    /* How many updates of its own shadow this rank has issued, and how many the device shows. */
    _Atomic uint64_t own_updates, own_updates_shown;
    struct exposure *next;
};

/* Takes over the view if it succeeds. Waits for the program's work on the memory. */
int exposure_open(const struct view *view, struct exposure **exposure);

/* Chooses the shadow route. `*public_copy` is what the host MPI is to expose. */
int exposure_add_shadow(struct exposure *exposure, const struct origin *origin, void **public_copy);

/* Includes it in exposure_publish_all and exposure_refresh_all until it is closed. */
void exposure_enlist(struct exposure *exposure);

void exposure_close(struct exposure *exposure);

/* False once the program has freed the memory or reset its device. */
bool exposure_is_allocated(const struct exposure *exposure);

/* Makes the program's stores visible to other ranks. Call before they may access the window. */
int exposure_publish(struct exposure *exposure);

/* Makes other ranks' updates visible to the program. Call after their accesses have completed. */
int exposure_refresh(struct exposure *exposure);

/* The same, unless the device already shows the first `count` of `own_updates`. */
int exposure_refresh_own(struct exposure *exposure, uint64_t count);

/* Whether any exposure is enlisted. */
bool exposure_exists(void);

int exposure_publish_all(void);
int exposure_refresh_all(void);

/* If the first `count` items of a buffer, which are about to be written, lie in a shadowed window,
 * publishes that part and sets `*alias` to the same address in the public copy. Otherwise sets it
 * to NULL. */
int exposure_alias(struct exposure *exposure, const struct view *buffer, MPI_Count count,
                   void **alias);

#endif
