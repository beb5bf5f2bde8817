/* The parts of a type record that only src/datatype and the shortest paths use. */
#ifndef GPUMPI_DATATYPE_RECORD_H
#define GPUMPI_DATATYPE_RECORD_H

#include "datatype/datatype.h"
#include "datatype/layout.h"

/* Analyses the type on first use. The record owns the layout, which never changes. */
int datatype_layout(struct datatype *type, const struct layout **layout);

#endif
