/* Facts about the elements of a datatype that both routes need. */
#ifndef GPUMPI_RMA_ELEMENTS_H
#define GPUMPI_RMA_ELEMENTS_H

#include "core/sizes.h"
#include "datatype/view.h"

struct byte_range {
    MPI_Aint first;
    size_t bytes;
};

/* The range that covers the data of `count` items of a type, placed at `offset`. There must be some
 * data. */
int elements_locate(struct datatype *type, MPI_Count count, MPI_Aint offset,
                    struct byte_range *range);

static inline bool byte_range_holds(struct byte_range outer, struct byte_range range)
{
    return range.first >= outer.first && range.bytes <= outer.bytes &&
           (size_t)range.first - (size_t)outer.first <= outer.bytes - range.bytes;
}

static inline MPI_Aint byte_range_end(struct byte_range range)
{
    return (MPI_Aint)((size_t)range.first + range.bytes);
}

/* It has no bytes if they do not overlap. */
static inline struct byte_range byte_range_overlap(struct byte_range one, struct byte_range other)
{
    size_t first = larger((size_t)one.first, (size_t)other.first);
    size_t end = smaller((size_t)byte_range_end(one), (size_t)byte_range_end(other));
    return (struct byte_range){(MPI_Aint)first, first < end ? end - first : 0};
}

/* The part of a range from an address in it on. */
static inline struct byte_range byte_range_from(struct byte_range range, MPI_Aint first)
{
    return (struct byte_range){first, (size_t)byte_range_end(range) - (size_t)first};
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
