/* Datatypes that pick blocks out of a buffer that has one for each rank. A communicator with a
 * hierarchy keeps those of its last few block sizes, so that a repeated call allocates nothing.
 * They are the communicator's, and last at least until it is asked about another size.
 */
#ifndef GPUMPI_COLL_BLOCK_TYPES_H
#define GPUMPI_COLL_BLOCK_TYPES_H

#include "coll/ballot.h"
#include "topology/communicator.h"

struct block_types {
    size_t bytes; /* of a block; 0 for an unused record */
    MPI_Datatype block;
    MPI_Datatype sorted;                   /* all of them, rail by rail */
    MPI_Datatype rails[BALLOT_MOST_RANKS]; /* those of each rail's ranks */
};

/* `bytes` fits an int. */
int block_types_get(struct communicator *comm, size_t bytes, const struct block_types **types);

#endif
