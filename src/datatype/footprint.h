/* Which bytes some items of a datatype cover, as displacements from their buffer's address. It
 * comes from the layout, since the true bounds that hosts report can include members with no data.
 */
#ifndef GPUMPI_DATATYPE_FOOTPRINT_H
#define GPUMPI_DATATYPE_FOOTPRINT_H

#include "datatype/datatype.h"
#include "datatype/layout.h"

struct footprint {
    struct span span;     /* the smallest that holds them all */
    struct cursor cursor; /* over their runs; valid while the type is held */
};

/* There must be some data. Items that exceed the address space are MPI_ERR_COUNT. */
int footprint_find(struct datatype *type, MPI_Count count, struct footprint *footprint);

#endif
