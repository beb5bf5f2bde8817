/* Device memory that a rank exposes, as the origins of a dynamic window know it. */
#ifndef GPUMPI_RMA_REGION_H
#define GPUMPI_RMA_REGION_H

#include "core/sizes.h"
#include "rma/elements.h"
#include "rma/rma.h"

/* All addresses are its owner's. A zeroed one stands for none. */
struct region {
    struct byte_range range;
    struct byte_range allocation; /* around it */
    MPI_Aint shadow;              /* what the host MPI has in its place, or 0 if origins map it */
};

/* For a view of bytes. If no one allocation holds them, they count as one. */
static inline struct region region_of_view(const struct view *view)
{
    struct byte_range range = {(MPI_Aint)view->base, view->bytes};
    struct byte_range allocation = {(MPI_Aint)view->memory.allocation.base,
                                    view->memory.allocation.bytes};
    return (struct region){range, byte_range_holds(allocation, range) ? allocation : range, 0};
}

/* The displacement that names the same bytes in its shadow. */
static inline MPI_Aint region_redirect(const struct region *region, MPI_Aint displacement)
{
    return (MPI_Aint)((size_t)displacement - (size_t)region->range.first + (size_t)region->shadow);
}

/* For a search of the lowest region that overlaps a range. */
static inline bool region_is_lower(const struct region *region, struct byte_range range,
                                   const struct region *lowest)
{
    return byte_range_overlap(region->range, range).bytes &&
           (!lowest->range.bytes || region->range.first < lowest->range.first);
}

/* Gives the lowest region of some list that overlaps the range, or none. */
typedef struct region region_search(void *list, struct byte_range range);

/* The same, but joined with those that follow it in the range, for as long as one mapping or one
 * shadow serves them all as they lie. */
static inline struct region region_find(region_search *search, void *list, struct byte_range range)
{
    struct region region = search(list, range);
    while (region.range.bytes && byte_range_end(region.range) < byte_range_end(range)) {
        MPI_Aint end = byte_range_end(region.range);
        struct region next = search(list, (struct byte_range){end, 1});
        if (next.range.first != end || next.allocation.first != region.allocation.first ||
            next.shadow != (region.shadow ? region_redirect(&region, end) : 0))
            break;
        region.range.bytes += next.range.bytes;
    }
    return region;
}

/* Takes from the start of `*rest` the next part that no region of the list covers. It has no bytes
 * if there is none. */
static inline struct byte_range region_next_gap(region_search *search, void *list,
                                                struct byte_range *rest)
{
    struct byte_range gap = {0};
    while (rest->bytes && !gap.bytes) {
        struct byte_range covered = byte_range_overlap(search(list, *rest).range, *rest);
        if (!covered.bytes)
            covered.first = byte_range_end(*rest);
        gap = (struct byte_range){rest->first, (size_t)covered.first - (size_t)rest->first};
        *rest = byte_range_from(*rest, byte_range_end(covered));
    }
    return gap;
}

#endif
