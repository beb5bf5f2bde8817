/* The parameter of the kernel that packs and unpacks. */
#ifndef GPUMPI_DATATYPE_GATHER_KERNEL_H
#define GPUMPI_DATATYPE_GATHER_KERNEL_H

#include <stdbool.h>

#include "datatype/placement.h"

struct gather_args {
    const uint32_t *gate;
    struct placement data;
    char *packed;
    size_t offset; /* of `packed` among the piece's packed bytes */
    size_t units;
    size_t tail; /* bytes after the last whole unit */
    const size_t
        *late_bytes; /* if set: how many bytes to move instead, read when the kernel runs */
    unsigned width;  /* of a unit: 1, 2, 4, 8 or 16 bytes, to which everything is aligned */
    bool unpack;
};

#endif
