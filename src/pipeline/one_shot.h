/* A nonblocking call whose request and operation are one record. Either may end first, and the
 * record lasts until both have. An owner embeds this as its first member. Thread-safe.
 */
#ifndef GPUMPI_PIPELINE_ONE_SHOT_H
#define GPUMPI_PIPELINE_ONE_SHOT_H

#include "core/recycler.h"
#include "pipeline/engine.h"

struct one_shot;

/* One for each kind of record. Set all but `spare`. */
struct one_shot_kind {
    size_t bytes; /* of the owner's record */
    /* As an operation's. It calls engine_report before it returns true. */
    bool (*advance)(struct one_shot *call, bool draining);
    /* Called with the lock held, just before the record is reused. May be NULL. */
    void (*forget)(struct one_shot *call);
    /* MPI_Request_free waits for the end, and raises any error. Otherwise the operation goes on. */
    bool waits_when_freed;
    struct recycler spare;
};

struct one_shot {
    struct request request;
    struct operation operation;
    /* Private. */
    struct one_shot_kind *kind;
    int users;
};

/* Makes a zeroed record with a request. Follow with either of the next two. */
int one_shot_create(struct one_shot_kind *kind, const struct origin *origin, void **record);

/* Leaves the operation to the engine, and gives the program its request. */
void one_shot_launch(struct one_shot *call, MPI_Request *handle);
void one_shot_discard(struct one_shot *call);

#endif
