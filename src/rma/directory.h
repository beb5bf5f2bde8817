/* How the origins of a dynamic window without the direct route find its shadows.
 *
 * Each rank has a board in the window of rma/group_window.h: a table of its shadowed regions, and a
 * counter. A rank that adds a region raises every rank's counter. An origin whose counter is zero
 * does nothing more, and any other reads a target's table once after each change of the counter.
 * Thread-safe. Functions that wait for other ranks drain by themselves.
 */
#ifndef GPUMPI_RMA_DIRECTORY_H
#define GPUMPI_RMA_DIRECTORY_H

#include "rma/group_window.h"
#include "rma/region.h"

struct directory;

/* Collective, and blocks in the host MPI. `*directory` is left NULL on every rank unless all can
 * have one. Call it before making the program's window: it then fails for lack of a communicator
 * only if that would, and gives one back for it. */
int directory_open(const struct communicator *comm, struct directory **directory);

/* Collective. NULL is allowed. */
void directory_close(struct directory *directory);

/* Lists a region of this rank's. It waits until the host MPI has reached every rank. */
int directory_add(struct directory *directory, const struct region *region);

/* Local, so origins may remember the region until the next directory_add or directory_reuse. */
void directory_remove(struct directory *directory, MPI_Aint address);

/* Call before host memory is attached. It waits like directory_add if a region has been there. */
int directory_reuse(struct directory *directory, struct byte_range range);

/* Whether any rank has ever added a region to this directory, or to any of this process's. They
 * take no lock. */
bool directory_is_in_use(const struct directory *directory);

static inline bool directory_any_in_use(void)
{
    return group_window_flag != 0;
}

/* region_find in the table of a valid rank. It may wait for the host MPI to reach that rank. */
int directory_find(struct directory *directory, int rank, struct byte_range range,
                   struct region *region);

#endif
