/* The notes that this rank owes the targets of one window, kept until the call that completes the
 * accesses. Thread-safe.
 */
#ifndef GPUMPI_RMA_JOURNAL_H
#define GPUMPI_RMA_JOURNAL_H

#include <sys/queue.h>

#include "core/map.h"
#include "rma/note.h"
#include "rma/rma.h"

/* Those for one target. */
struct journal_page {
    int target;
    size_t count, capacity;
    struct note *notes;
    LIST_ENTRY(journal_page) link;
};

LIST_HEAD(journal_pages, journal_page);

/* Set the two units and zero the rest. */
struct journal {
    MPI_Aint least_unit, most_unit; /* of displacement, among the ranks with a shadow */
    struct map by_target;
    struct map indifferent; /* the targets that are known to have no shadow */
    struct journal_pages open, spare;
};

/* Notes what an access writes, once the host MPI has accepted it. */
int journal_record(struct journal *journal, const struct rma_access *access);

/* Moves the page of one target, or of EVERY_TARGET, to the empty list `taken`. */
void journal_take(struct journal *journal, int target, struct journal_pages *taken);

/* Takes back a page, from its list. Unless it was `delivered`, its notes are owed again. */
void journal_return(struct journal *journal, struct journal_page *page, bool delivered);

/* Spares the target all later notes. */
void journal_exempt(struct journal *journal, int target);

void journal_close(struct journal *journal);

#endif
