#include "rma/elements.h"

#include "core/error.h"
#include "datatype/footprint.h"

int elements_locate(struct datatype *type, MPI_Count count, MPI_Aint offset,
                    struct byte_range *range)
{
    struct footprint footprint;
    TRY(footprint_find(type, count, &footprint));
    range->bytes = (size_t)(footprint.span.high - footprint.span.low);
    if (__builtin_add_overflow(offset, footprint.span.low, &range->first))
        range->first = PTRDIFF_MIN; /* which lies within nothing */
    return 0;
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
