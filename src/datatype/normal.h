/* The two ways to combine pieces, repetition and sequence. Each returns the simplest form it can
 * find, so that descriptions of the same bytes end as the same shape. New nodes go into the layout.
 */
#ifndef GPUMPI_DATATYPE_NORMAL_H
#define GPUMPI_DATATYPE_NORMAL_H

#include "datatype/layout.h"

#define EMPTY_PIECE ((struct piece){.node = NO_NODE})

/* Replaces the piece by `count` copies of it, `stride` apart. */
int piece_repeat(struct layout *layout, struct piece *piece, MPI_Count count, MPI_Count stride);

/* Pieces on their way to being joined. Starts zeroed; the caller frees `pieces`. */
struct piece_sequence {
    struct piece *pieces;
    size_t count, capacity;
};

int piece_sequence_add(const struct layout *layout, struct piece_sequence *sequence,
                       struct piece piece);

/* Leaves the sequence empty and ready for more. */
int piece_sequence_join(struct layout *layout, struct piece_sequence *sequence,
                        struct piece *joined);

#endif
