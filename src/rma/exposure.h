/* The CUDA memory that this rank exposes in a window, and how the program's own use of it is
 * ordered with other ranks' accesses. Functions that take an exposure do nothing for NULL.
 * Thread-safe, under a mutex of its own that is taken before the job lock.
 */
#ifndef GPUMPI_RMA_EXPOSURE_H
#define GPUMPI_RMA_EXPOSURE_H

#include <sys/queue.h>

#include "core/error.h"
#include "rma/mailbox.h"
#include "rma/mirror.h"
#include "rma/shadow.h"

struct exposure {
    enum exposure_kind {
        EXPOSED_MAPPED,   /* Other ranks map `view`. */
        EXPOSED_SHADOWED, /* The host MPI has a copy of it. */
        EXPOSED_MANAGED,  /* The host MPI has the memory itself. */
        EXPOSED_REGIONS   /* attached or shared memory, of any context; `view` is closed */
    } kind;
    struct view view; /* of bytes */
    struct shadow shadow;
    struct mirror_place place; /* of the public copy, unless the host MPI has allocated that */
    struct mailbox *mailbox;   /* the window's; without one, a refresh compares the whole shadow */
    LIST_HEAD(, exposure) regions; /* of EXPOSED_REGIONS: the attached memory that is shadowed */
    /* The window's attributes. */
    void *base;
    MPI_Aint size;
    int model;
    /* How many updates of its own shadow this rank has issued, and how many the device shows. */
    _Atomic uint64_t own_updates, own_updates_shown;
    /* Of a region: the host MPI may be writing a result there; it has been detached meanwhile. */
    bool awaits_result, is_detached;
    bool enlisted;
    LIST_ENTRY(exposure) link; /* among the enlisted, or among the regions of one */
};

/* Takes over the view if it succeeds. Waits for the program's work on the memory. */
int exposure_open(enum exposure_kind kind, const struct view *view, struct exposure **exposure);

/* Makes it EXPOSED_SHADOWED. `public_copy` is memory that the host MPI has allocated for it. */
int exposure_add_shadow(struct exposure *exposure, const struct origin *origin, void *public_copy);

/* The same, with a public copy of gpumpi's. `window` is the exposure of EXPOSED_REGIONS that the
 * memory is being attached to, or NULL. */
int exposure_add_mirrored_shadow(struct exposure *exposure, const struct origin *origin,
                                 struct exposure *window);

/* What origins are told of one that is shadowed. */
struct region exposure_region(const struct exposure *exposure);

/* Gives a shadowed exposure to one of EXPOSED_REGIONS, which then merges and closes it. */
void exposure_add_region(struct exposure *exposure, struct exposure *region);

/* The one that is attached at `base`, or NULL. */
struct exposure *exposure_find_region(struct exposure *exposure, const void *base);

/* Refreshes it and closes it. One that awaits a result is merged until exposure_end_results. */
int exposure_remove_region(struct exposure *region);

/* Call after the refresh that follows a fence. */
void exposure_end_results(struct exposure *exposure);

/* Includes it in exposure_publish_all and exposure_refresh_all, until it is closed or delisted.
 * Managed memory is left out, so that barriers are what they are without gpumpi. */
void exposure_enlist(struct exposure *exposure);
void exposure_delist(struct exposure *exposure);

void exposure_close(struct exposure *exposure);

/* Makes the program's stores visible to other ranks. Call before they may access the window. With a
 * mailbox it refreshes too. */
int exposure_publish(struct exposure *exposure);

/* Makes other ranks' updates visible to the program. Call after their accesses have completed. */
int exposure_refresh(struct exposure *exposure);

/* The same, unless the program has freed the memory. */
int exposure_refresh_at_end(struct exposure *exposure);

/* The same, unless the device already shows the first `count` of `own_updates`. */
int exposure_refresh_own(struct exposure *exposure, uint64_t count);

/* The same for the updates of which these notes tell. */
int exposure_apply(struct exposure *exposure, const struct note *notes, size_t count);

/* Whether any exposure is enlisted. */
bool exposure_exists(void);

int exposure_publish_all(void);
int exposure_refresh_all(void);

/* Finds the lowest shadowed memory that overlaps a range of this rank's addresses. Regions that
 * adjoin within the range count as one. */
bool exposure_find_shadow(struct exposure *exposure, struct byte_range range,
                          struct region *lowest);

/* Publishes just that range, which has such memory, before the host MPI writes a result there. Wait
 * for the program's work first. */
int exposure_expect_result(struct exposure *exposure, struct byte_range range);

#endif
