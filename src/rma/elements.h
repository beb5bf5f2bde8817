/* Facts about the elements of a datatype that both routes need. */
#ifndef GPUMPI_RMA_ELEMENTS_H
#define GPUMPI_RMA_ELEMENTS_H

#include "datatype/view.h"

struct byte_range {
    MPI_Aint first;
    size_t bytes;
};

/* The range that covers the data of `count` items of a type, placed at `offset`. There must be some
 * data. */
int elements_locate(struct datatype *type, MPI_Count count, MPI_Aint offset,
                    struct byte_range *range);

static inline bool byte_range_lies_within(struct byte_range range, MPI_Aint first, size_t bytes)
{
    return range.first >= first && range.bytes <= bytes &&
           (size_t)range.first - (size_t)first <= bytes - range.bytes;
}

static inline struct byte_range byte_range_last(struct byte_range range)
{
    return (struct byte_range){(MPI_Aint)((size_t)range.first + range.bytes - 1), 1};
}

/* The record of the one predefined type that a type repeats, or NULL if there is none. Predefined
 * records need no release. */
int elements_type(struct datatype *type, struct datatype **element);

/* MPI_DOUBLE_INT and its kin, whose packed form is not an array that a reduction can use. */
static inline bool elements_are_padded(const struct datatype *element)
{
    return element && (MPI_Count)element->size != element->extent;
}

/* Convert `count` elements in host memory between their packed form and a C array. */
int elements_pad(struct datatype *element, size_t count, char *array, char *packed);
int elements_pack(struct datatype *element, size_t count, char *array, char *packed);

#endif
