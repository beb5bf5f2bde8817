/* Describes data anew for the host MPI, where its parts have stand-ins that do not lie as the parts
 * do: in a shadow and an image, or in regions that take different routes. */
#ifndef GPUMPI_RMA_RELOCATE_H
#define GPUMPI_RMA_RELOCATE_H

#include "rma/elements.h"

/* The first `bytes` packed bytes of `count` items at `address`. There must be some. */
struct relocation {
    struct datatype *type;
    MPI_Count count;
    MPI_Aint address;
    size_t bytes;
    struct datatype *element; /* predefined, and never cut: that of the type, or MPI_BYTE */
    /* Replaces a part with the stand-in for one or more of its first elements. `packed` is where
     * the part starts among the packed bytes. An element covers its true extent. If it is NULL,
     * each part stands for itself. */
    int (*place)(const struct relocation *relocation, size_t packed, struct byte_range *part);
    void *user;
};

/* The arguments of MPI_Type_create_hindexed. */
struct relocated_blocks {
    int *lengths;
    MPI_Aint *addresses;
    size_t count, length_capacity, address_capacity;
};

/* Lists the stand-ins in zeroed blocks. Free those whatever this returns. */
int relocation_list(const struct relocation *relocation, struct relocated_blocks *blocks);
void relocated_blocks_free(struct relocated_blocks *blocks);

/* One of `*type` at `*address` describes the stand-ins. The caller releases the type. */
int relocate(const struct relocation *relocation, MPI_Aint *address, struct datatype **type);

/* How many of the part's first bytes are whole elements within the range. */
size_t relocation_reach(const struct relocation *relocation, struct byte_range part,
                        struct byte_range range);

#endif
