/* Device memory that a rank has attached to a dynamic window, as the origins know it. */
#ifndef GPUMPI_RMA_REGION_H
#define GPUMPI_RMA_REGION_H

#include "rma/elements.h"
#include "rma/rma.h"

/* Both addresses are its owner's. */
struct region {
    MPI_Aint address;
    size_t bytes;
    MPI_Aint shadow; /* what the host MPI has in its place, or 0 if origins map it */
};

/* Whether it holds the first or the last byte of the range. */
static inline bool region_meets(const struct region *region, struct byte_range range)
{
    struct byte_range first = {range.first, 1};
    struct byte_range last = {(MPI_Aint)((size_t)range.first + range.bytes - 1), 1};
    return byte_range_lies_within(first, region->address, region->bytes) ||
           byte_range_lies_within(last, region->address, region->bytes);
}

/* Refuses a target whose `range` leaves the region. */
static inline int region_check(const struct region *region, const struct rma_target *target,
                               struct byte_range range)
{
    if (byte_range_lies_within(range, region->address, region->bytes))
        return 0;
    return fail(MPI_ERR_RMA_RANGE,
                "target_disp: %lld items at address %#llx reach outside the %zu bytes of device "
                "memory that rank %d has attached there; keep an access within one region",
                (long long)target->count, (unsigned long long)target->displacement, region->bytes,
                target->rank);
}

/* The displacement that names the same bytes in its shadow. */
static inline MPI_Aint region_redirect(const struct region *region, MPI_Aint displacement)
{
    return (MPI_Aint)((size_t)displacement - (size_t)region->address + (size_t)region->shadow);
}

#endif
