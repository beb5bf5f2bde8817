/* Device memory that a rank exposes, as the origins of a dynamic window know it. */
#ifndef GPUMPI_RMA_REGION_H
#define GPUMPI_RMA_REGION_H

#include "core/sizes.h"
#include "rma/elements.h"
#include "rma/rma.h"

/* Both addresses are its owner's. */
struct region {
    MPI_Aint address;
    size_t bytes;
    MPI_Aint shadow; /* what the host MPI has in its place, or 0 if origins map it */
};

static inline bool region_holds(const struct region *region, struct byte_range range)
{
    return byte_range_lies_within(range, region->address, region->bytes);
}

/* Whether it holds the first or the last byte of the range. */
static inline bool region_meets(const struct region *region, struct byte_range range)
{
    return region_holds(region, (struct byte_range){range.first, 1}) ||
           region_holds(region, byte_range_last(range));
}

/* It has no bytes if they do not overlap. */
static inline struct byte_range region_overlap(const struct region *region, struct byte_range range)
{
    size_t first = larger((size_t)region->address, (size_t)range.first);
    size_t end =
        smaller((size_t)region->address + region->bytes, (size_t)range.first + range.bytes);
    return (struct byte_range){(MPI_Aint)first, first < end ? end - first : 0};
}

/* The error for a target that lies partly in a region. */
static inline int region_refuse(const struct rma_target *target)
{
    return fail(MPI_ERR_RMA_RANGE,
                "target_disp: %lld items at address %#llx reach outside the device memory that "
                "rank %d has attached there; keep an access within the attached parts of one "
                "allocation, and each number of an accumulate within one part",
                (long long)target->count, (unsigned long long)target->displacement, target->rank);
}

/* The displacement that names the same bytes in its shadow. */
static inline MPI_Aint region_redirect(const struct region *region, MPI_Aint displacement)
{
    return (MPI_Aint)((size_t)displacement - (size_t)region->address + (size_t)region->shadow);
}

#endif
