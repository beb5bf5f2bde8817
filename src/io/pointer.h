/* The individual file pointer, while a deferred collective may disturb the host MPI's: gpumpi sets
 * that back to post one, and some hosts do so again as they advance it. So gpumpi keeps the true
 * position meanwhile, and gives it to the host for each call that uses it. Thread-safe.
 */
#ifndef GPUMPI_IO_POINTER_H
#define GPUMPI_IO_POINTER_H

#include <stdbool.h>

#include "core/host.h"

struct file_pointer;

/* Makes the host's pointer right, and keeps other threads from it until pointer_release. NULL if
 * there is no need, which takes no lock unless some file's is kept. Call without the job lock. */
struct file_pointer *pointer_hold(MPI_File file);

/* Notes where the host's pointer is now, and nulls `*held`. That may be NULL already. */
void pointer_release(struct file_pointer **held);

/* Holds that of a wrapper's file for the rest of the enclosing function. */
#define IO_USES_POINTER                                                                            \
    __attribute__((cleanup(pointer_release))) struct file_pointer *io_held = pointer_hold(fh)

/* Whether any collective keeps a pointer that is held. */
bool pointer_is_kept(const struct file_pointer *held);

/* Moves it on by `length`, and says from where. Unless `kept` is NULL, the position is kept from
 * then until pointer_let_go. Call without the job lock. */
int pointer_claim(MPI_File file, MPI_Offset length, MPI_Offset *offset, struct file_pointer **kept);

/* Keeps it like that if gpumpi has a position for it now, and otherwise gives NULL. */
struct file_pointer *pointer_go_on_keeping(MPI_File file);

/* Nulls `*kept`, which may be NULL already. */
void pointer_let_go(struct file_pointer **kept);

/* These go around a host call that may leave the host's pointer anywhere. The first is false while
 * another call uses it. NULL is allowed. */
bool pointer_try_borrow(struct file_pointer *kept);
void pointer_give_back(struct file_pointer *kept);

#endif
