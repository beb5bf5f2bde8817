/* Facts about the elements of a datatype that both routes need. */
#ifndef GPUMPI_RMA_ELEMENTS_H
#define GPUMPI_RMA_ELEMENTS_H

#include "datatype/view.h"

struct byte_range {
    size_t first, bytes;
};

/* Whether all the data of `count` items of a type, placed at `offset`, lies within [0, limit). If
 * so, `range` covers it. There must be some data. */
bool elements_fit(const struct datatype *type, MPI_Count count, MPI_Aint offset, size_t limit,
                  struct byte_range *range);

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
