/* Each rank's mailbox of notes, in a small host window of gpumpi's own, so that it can be written
 * while its owner takes no part.
 *
 * A mailbox is a ring with a counter. An origin first completes its updates, then draws tickets
 * from the counter, then writes its notes to their slots. So a note never comes before its data,
 * and an owner that finds notes overwritten may compare its whole window instead.
 */
#ifndef GPUMPI_RMA_MAILBOX_H
#define GPUMPI_RMA_MAILBOX_H

#include <stdbool.h>
#include <stddef.h>

#include "core/host.h"
#include "rma/note.h"

struct mailbox;

/* Local. A rank without a shadow gets only a counter, which says so. */
int mailbox_new(bool has_shadow, struct mailbox **mailbox);

/* Collective, and blocks in the host MPI. */
int mailbox_connect(struct mailbox *mailbox, MPI_Comm comm);

/* Collective if it is connected. NULL is allowed. */
void mailbox_free(struct mailbox *mailbox);

/* Blocks in the host MPI until the notes, NOTES_AT_ONCE at most, are there. Clears `*wanted` if the
 * target has no use for them. Returns the host's result, for which no handler has run. */
int mailbox_post(struct mailbox *mailbox, int target, const struct note *notes, size_t count,
                 bool *wanted);

/* Takes the notes that have come. They last until the next call, which the caller keeps out. */
size_t mailbox_collect(struct mailbox *mailbox, const struct note **notes);

#endif
