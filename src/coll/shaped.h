/* Host memory in which buffers keep their own layout, gaps included. */
#ifndef GPUMPI_COLL_SHAPED_H
#define GPUMPI_COLL_SHAPED_H

#include "pipeline/call.h"

/* Displacements [low, high) from some buffer's base. A zeroed extent is empty. */
struct extent {
    MPI_Count low, high;
};

/* Widens the extent to hold `count` of the type at a displacement. */
void extent_add(struct extent *extent, MPI_Count displacement, MPI_Count count,
                const struct datatype *type);

static inline size_t extent_bytes(const struct extent *extent)
{
    return (size_t)extent->high - (size_t)extent->low;
}

/* Takes the call's scratch memory for the extent, and returns the address that stands for the base,
 * or NULL after an error. With `fill`, every bit of it is set. */
char *shaped_take(struct call *call, struct context *context, const struct extent *extent,
                  bool fill);

/* What stands for `address` where `image_base` stands for `base`. Any of them may be MPI_BOTTOM. */
static inline char *shaped_translate(const char *image_base, const void *base, const void *address)
{
    return (char *)((uintptr_t)image_base + ((uintptr_t)address - (uintptr_t)base));
}

#endif
