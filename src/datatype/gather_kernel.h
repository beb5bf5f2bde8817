/* The parameter of the kernel that packs and unpacks. */
#ifndef GPUMPI_DATATYPE_GATHER_KERNEL_H
#define GPUMPI_DATATYPE_GATHER_KERNEL_H

#include <stdbool.h>

#include "datatype/shape.h"

enum {
    GATHER_DIMENSIONS = 6
};

struct gather_args {
    uintptr_t origin; /* of the piece */
    char *packed;
    size_t offset; /* of `packed` among the piece's packed bytes */
    size_t units;
    unsigned width; /* of a unit: 1, 2, 4, 8 or 16 bytes, to which everything is aligned */
    bool unpack;
    /* The outer strided dimensions, outermost first. Most types have nothing else. */
    unsigned dimension_count;
    struct {
        size_t size;
        ptrdiff_t stride;
    } dimensions[GATHER_DIMENSIONS];
    /* What lies within them: NO_NODE, or a node of the table. */
    size_t node;
    const struct node *nodes;
    const struct entry *entries;
};

#endif
