/* How ranks that have no vote agree on the number of chunks of an irregular call.
 *
 * A rank of an Alltoallv, say, does not know the call's size. Its nonblocking form is therefore
 * staged whole, and its blocking form cannot tell whether to agree. It does so in a communicator's
 * first calls, then now and again, and always once any rank has had large device buffers.
 */
#ifndef GPUMPI_COLL_ROUNDS_H
#define GPUMPI_COLL_ROUNDS_H

#include "pipeline/call.h"
#include "pipeline/plan.h"

/* A communicator's blocking calls without common sizes so far. */
struct rounds_history {
    unsigned calls; /* the present one included */
    bool had_large; /* on any rank, as all know */
    bool missed;    /* This rank has had a large one in which the ranks did not agree. */
};

/* Whether the ranks agree in the present such call. Every rank finds the same. */
bool rounds_are_agreed(const struct rounds_history *history, enum call_form form);

/* For a blocking or a persistent call. It goes on in chunks, or is staged whole. */
extern const struct step rounds_steps[];

#endif
