/* Finds where the blocks of a collective are, which every route needs to know first. Errors go to
 * the call.
 */
#ifndef GPUMPI_COLL_SURVEY_H
#define GPUMPI_COLL_SURVEY_H

#include "coll/collective.h"

/* Which kinds of memory hold bytes that the call touches on this rank. */
struct residence {
    bool host, device;
};

/* Brings the counts, displacements and types to the host. False after an error, or if one is a null
 * pointer, of which the host MPI will complain. */
bool survey_stage_arrays(const struct collective *collective);

/* Call once the arrays are on the host. */
struct residence survey_residence(const struct collective *collective);

/* The side to walk after `send`. In place there is one argument, and `send` spans all of it. */
const struct side *survey_second_side(const struct collective *c);

/* Consecutive blocks that adjoin in memory and are treated alike, so that one view covers them. */
struct run {
    int first, end;
    char *at;
    MPI_Count count;
    MPI_Datatype type;
    unsigned access;
};

/* Beside the bits of `enum access`: a block that stays in place. Nothing of it is copied, but host
 * MPIs read it and write it back, so it must not reach them as device memory. */
enum {
    ACCESS_KEPT = ACCESS_UPDATE + 1
};

/* A walk over the runs of one argument. */
struct walk {
    const struct collective *collective;
    struct blocks *blocks;
    int length;
    char *base;
    MPI_Count unit; /* bytes per unit of displacement */
    struct run run;
};

/* False if the side has no blocks, or its type is invalid, of which the host MPI will complain. */
bool walk_begin(struct walk *walk, const struct collective *c, const struct side *side);

/* Moves `run` on to the next one that the call touches. False at the end. */
bool walk_next(struct walk *walk);

/* One block as a run, and what the call does with it. */
struct run walk_block(const struct walk *walk, int block);
unsigned walk_access(const struct walk *walk, int block);

#endif
