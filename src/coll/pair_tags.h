/* Tags for the messages that two ranks of a collective send each other (coll/tails.h).
 *
 * Both must know a tag without hearing from the other, since either may be blocked in the host MPI
 * when the other starts the call. So a communicator that has no vote gets a range of tags when it
 * is made, on one private communicator of the whole job. One reduction finds a range that is free
 * on all of its ranks. Thread-safe.
 */
#ifndef GPUMPI_COLL_PAIR_TAGS_H
#define GPUMPI_COLL_PAIR_TAGS_H

#include "topology/communicator.h"

enum {
    PAIR_TAG_WORDS = 16,
    PAIR_TAG_RANGES = 64 * PAIR_TAG_WORDS,
    PAIR_TAGS_PER_CALL = 16
};

/* What a communicator's ranks have agreed on. A zeroed record has no tags. */
struct pair_tags {
    /* False if every range was taken, or was on offer to another communicator being made. */
    bool has_range;
    bool repeats_neighbours; /* Some rank has another twice among its neighbours. */
    int most_neighbours;     /* of any rank, rounded up to a power of two; 0 if not known */
    /* Private. */
    int range;
    unsigned duplicates, borrowed;
    struct {
        uint64_t free[PAIR_TAG_WORDS];
        uint64_t not_facts;
    } pooled;
};

/* Its ranks are those of MPI_COMM_WORLD, and it returns errors. */
extern MPI_Comm pair_tags_comm;

/* A committed type of no bytes, which lasts as long. */
extern MPI_Datatype pair_tags_empty_type;

/* Collective over MPI_COMM_WORLD. Without it, no communicator gets a range. */
void pair_tags_start(void);

/* Collective over `comm`; drain first. */
int pair_tags_take(struct pair_tags *tags, struct communicator *comm);

/* The same in two halves, for a duplicate of `comm`, whose own record is `parent`. The record must
 * stay where it is until pair_tags_take_end, which follows the request's completion. */
int pair_tags_take_begin(struct pair_tags *tags, struct pair_tags *parent,
                         struct communicator *comm, MPI_Request *request);
void pair_tags_take_end(struct pair_tags *tags);

void pair_tags_give(struct pair_tags *tags);

/* The first of the tags of the communicator's call with this number. They come round again. */
int pair_tags_of_call(const struct pair_tags *tags, unsigned number);

#endif
