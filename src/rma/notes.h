/* How the origins of a shadowed window tell its targets what they have written, so that a target
 * need not compare its whole window. Every rank of the window has this record, or none has.
 *
 *   passive target   the origin flushes its accesses, then posts to the target's mailbox
 *   fence            the same, between the host's fence and a barrier
 *   post and start   one message from each origin, which the target reads after MPI_Win_wait
 *
 * Thread-safe. Functions that wait for other ranks drain by themselves.
 */
#ifndef GPUMPI_RMA_NOTES_H
#define GPUMPI_RMA_NOTES_H

#include "rma/epoch_group.h"
#include "rma/exposure.h"
#include "rma/journal.h"

struct notes {
    struct journal journal;
    struct mailbox *mailbox;
    /* Private. */
    MPI_Comm comm;
    atomic_bool posting; /* A thread has taken pages, which another's flush may count on. */
    struct note_message *messages;
    int message_count, message_capacity;
};

/* Local. The units are the bounds of those of the ranks with a shadow. */
int notes_new(bool has_shadow, MPI_Aint least_unit, MPI_Aint most_unit, struct notes **notes);

/* Collective. */
int notes_connect(struct notes *notes, MPI_Comm comm);

/* Collective if it is connected. NULL is allowed. */
void notes_free(struct notes *notes);

/* Posts what is owed to a target, or to EVERY_TARGET. Unless `win` is MPI_WIN_NULL, it first
 * flushes the accesses there. */
int notes_post(struct notes *notes, int target, MPI_Win win);

int notes_barrier(struct notes *notes);

/* For MPI_Win_post, MPI_Win_complete, and the end of the exposure epoch. */
int notes_expect(struct notes *notes, const struct epoch_group *origins);
int notes_send(struct notes *notes, const struct epoch_group *targets);
int notes_receive(struct notes *notes, struct exposure *exposure);

#endif
