/* Accesses that the host MPI performs on host images of this rank's device buffers. Once issued,
 * the images wait in a queue for whichever call completes the access. rma_lock guards it.
 */
#ifndef GPUMPI_RMA_STAGED_H
#define GPUMPI_RMA_STAGED_H

#include <stdint.h>

#include "core/map.h"
#include "rma/rma.h"

/* A zeroed queue is empty. */
struct staged_queue {
    struct staged_access *first, *last;
    struct staged_access *unseen; /* Those before it are known to be complete. */
    uint64_t issued;
    size_t bytes;
    size_t request_bytes; /* the part of those that issued accesses with a request hold */
    struct map sources;   /* by device address: accesses whose source image later ones may share */
};

struct window;

/* Issues the access, unless that would mean waiting. One that is not issued, or has a request,
 * leaves a `*record` for the functions after this. */
int staged_open(struct window *window, const struct origin *origin, const struct rma_access *access,
                struct staged_access **record);

bool staged_is_issued(const struct staged_access *record);

/* Takes the images when the window's budget allows, and moves the downloads along. Says whether
 * staged_issue would wait for nothing. `is_next` means that all earlier ones have been issued. */
int staged_advance(struct staged_access *record, bool is_next, bool *ready);
int staged_issue(struct staged_access *record);

/* Says whether an issued access has ended, with its result on the device. */
int staged_test(struct staged_access *record, bool *done);

/* Lets go of the record, and nulls the pointer. NULL is allowed. */
void staged_drop(struct staged_access **record);

/* Call before a host call that completes accesses to the target. Returns how many have been issued,
 * since other threads may add more during that call. */
uint64_t staged_prepare(struct staged_queue *queue, int target);

/* Call after that host call. Stores the results of those accesses to the target. */
int staged_deliver(struct staged_queue *queue, int target, uint64_t issued);

/* Call once everything has been delivered. */
void staged_close(struct staged_queue *queue);

#endif
