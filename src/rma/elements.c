#include "rma/elements.h"

#include "core/error.h"

bool elements_fit(const struct datatype *type, MPI_Count count, MPI_Aint offset, size_t limit,
                  struct byte_range *range)
{
    MPI_Count reach;
    MPI_Count first;
    MPI_Count end;
    if (__builtin_mul_overflow(count - 1, type->extent, &reach) ||
        __builtin_add_overflow(offset, type->true_lower_bound, &first) ||
        __builtin_add_overflow(first, type->true_extent, &end))
        return false;
    /* An extent may be negative. */
    MPI_Count *moved = reach < 0 ? &first : &end;
    if (__builtin_add_overflow(*moved, reach, moved) || first < 0 || (size_t)end > limit)
        return false;
    *range = (struct byte_range){(size_t)first, (size_t)(end - first)};
    return true;
}

int elements_type(struct datatype *type, struct datatype **element)
{
    MPI_Datatype handle;
    TRY(datatype_element(type, &handle));
    return datatype_get(handle, element);
}

static int convert(struct datatype *element, size_t count, char *array, struct spot packed,
                   int (*copy)(const struct view *, size_t, size_t, struct spot))
{
    struct view view;
    TRY(view_open_as(&view, "origin_addr", array, (MPI_Count)count, element));
    int error = copy(&view, 0, view.bytes, packed);
    view_close(&view);
    return error;
}

int elements_pad(struct datatype *element, size_t count, char *array, char *packed)
{
    return convert(element, count, array, (struct spot){packed, PLACE_PAGEABLE}, view_store);
}

int elements_pack(struct datatype *element, size_t count, char *array, char *packed)
{
    return convert(element, count, array, (struct spot){packed, PLACE_PAGEABLE}, view_fetch);
}
