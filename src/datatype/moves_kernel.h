/* The parameters of the kernels that make many copies, shared by their C caller and CUDA source.
 * CUDA's limit of 4 KiB on a parameter sets the lengths of the lists.
 */
#ifndef GPUMPI_DATATYPE_MOVES_KERNEL_H
#define GPUMPI_DATATYPE_MOVES_KERNEL_H

#include "datatype/placement.h"

enum {
    PLAIN_MOVES = 64,
    PLACED_MOVES = 12,
    PLAIN_ITEM_BYTES = 16 /* what a thread moves in one step */
};

struct plain_move {
    char *to;
    const char *from;
    size_t bytes;
};

struct plain_moves {
    const uint32_t *gate;
    size_t count;
    size_t longest; /* in items */
    struct plain_move list[PLAIN_MOVES];
};

struct placed_move {
    struct placement to, from;
    size_t to_offset, from_offset; /* among their packed bytes */
    size_t units;
    size_t width; /* of a unit: 1, 2, 4, 8 or 16 bytes, to which everything is aligned */
    /* Unless it is 0, each end skips some packed bytes after every `row_units`. */
    size_t row_units, to_skip, from_skip;
};

struct placed_moves {
    const uint32_t *gate;
    size_t count;
    size_t longest; /* in units */
    struct placed_move list[PLACED_MOVES];
};

#endif
