/* Lays out the host images of a collective that is staged whole, and changes the arguments that the
 * host MPI will get to match. The descriptor is an owned one.
 *
 * An image usually holds just the blocks, packed end to end. A reduction's keeps its datatype's
 * layout, which the operation expects.
 */
#ifndef GPUMPI_COLL_WHOLE_H
#define GPUMPI_COLL_WHOLE_H

#include "coll/collective.h"

/* What became of a call whose staging failed. */
enum loss {
    LOSS_NONE,
    LOSS_OUTPUT, /* The result goes to memory that stands in for the buffer, and is dropped. */
    LOSS_INPUT,  /* Bytes of all ones stand in for the input. */
    LOSS_CALL    /* There is no stand-in, so the host MPI must not be called. */
};

/* Prints the first error, and leaves it in the call. */
enum loss whole_lay_out(const struct collective *c, struct call *call, struct coll_args *args);

#endif
