#include "coll/shaped.h"

#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 64
};

/* The sums wrap for a count that no memory could hold, which view_open refuses. */
void extent_add(struct extent *extent, MPI_Count displacement, MPI_Count count,
                const struct datatype *type)
{
    MPI_Count step = llabs(type->extent);
    size_t reach = (size_t)(count - 1) * (size_t)step;
    size_t first = (size_t)displacement + (size_t)type->true_lower_bound;
    MPI_Count low = (MPI_Count)(first - (type->extent < 0 ? reach : 0));
    /* A user operation may assign whole structs, with the padding after the last member. */
    MPI_Count high = (MPI_Count)((size_t)low + reach +
                                 (size_t)(type->true_extent > step ? type->true_extent : step));
    bool empty = extent->low == extent->high;
    extent->low = empty || low < extent->low ? low : extent->low;
    extent->high = empty || high > extent->high ? high : extent->high;
}

char *shaped_take(struct call *call, struct context *context, const struct extent *extent,
                  bool fill)
{
    size_t lead = (size_t)extent->low % ALIGNMENT;
    char *at = call_scratch(call, context, lead + extent_bytes(extent)).at;
    if (!at)
        return NULL;
    if (fill)
        memset(at + lead, 0xff, extent_bytes(extent));
    return (char *)((uintptr_t)at + lead - (uintptr_t)extent->low);
}
